/*
 * crowd THREADS WRITES: prints the address of `watched`, and starts THREADS threads, each from the
 * one before and a little later. When its input ends, the first thread exits, and each of the
 * others writes `watched` WRITES times (an even number), half on one CPU and half on another.
 */
#include <errno.h>
#include <sched.h>

#include "tests/workloads/workload.h"

struct crowd {
	pthread_barrier_t go;
	cpu_set_t allowed;
	uint64_t unborn;
	uint64_t writes;
};

volatile uint64_t watched = 1;

static void move_to_cpu(const cpu_set_t *allowed, uint64_t turn)
{
	uint64_t skip = turn % (uint64_t)CPU_COUNT(allowed);
	size_t cpu = 0;
	cpu_set_t one;

	while (!CPU_ISSET(cpu, allowed) || skip--)
		cpu++;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	require(sched_setaffinity(0, sizeof(one), &one) == 0, "sched_setaffinity");
}

static void *member(void *argument);

static void start_member(struct crowd *crowd)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, member, crowd);
	require(!errno, "pthread_create");
}

static void *member(void *argument)
{
	struct crowd *crowd = argument;
	const uint64_t number = --crowd->unborn;

	usleep(500);
	if (number)
		start_member(crowd);
	pthread_barrier_wait(&crowd->go);
	for (uint64_t half = 0; half < 2; half++) {
		move_to_cpu(&crowd->allowed, number + half);
		for (uint64_t i = 0; i < crowd->writes / 2; i++)
			watched = i;
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static struct crowd crowd;

	crowd.unborn = argument(argc, argv, 1, 4);
	crowd.writes = argument(argc, argv, 2, 1000);
	require(sched_getaffinity(0, sizeof(crowd.allowed), &crowd.allowed) == 0, "affinity");
	pthread_barrier_init(&crowd.go, NULL, (unsigned)crowd.unborn + 1);
	printf("%p\n", (const volatile void *)&watched);
	fflush(stdout);
	start_member(&crowd);
	while (getchar() != EOF)
		;
	pthread_barrier_wait(&crowd.go);
	pthread_exit(NULL);
}
