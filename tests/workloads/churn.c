/*
 * churn threads|relay|processes [LIFETIME_MS [WORK_US [MAPPINGS]]]: prints the address of
 * `watched`, and starts tasks without ever sleeping, with WORK_US of computing between two. In a
 * relay each thread starts the next. A task exits after LIFETIME_MS, unless the input ends first:
 * then it prints a line, writes `watched` once on each of two CPUs, and no more tasks are started.
 * MAPPINGS are never touched, and make each fork slow.
 */
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>

#include "tests/workloads/workload.h"

volatile uint64_t watched = 1;

static int lifetime_ms;
static uint64_t work_ns;

static bool input_ends(int timeout_ms)
{
	return poll(&(struct pollfd){ STDIN_FILENO, POLLIN }, 1, timeout_ms) > 0;
}

static void *live(void *unused)
{
	if (!input_ends(lifetime_ms))
		return unused;
	require(write(STDOUT_FILENO, "task\n", 5) == 5, "write");
	for (size_t cpu = 0; cpu < 2; cpu++) {
		cpu_set_t one;

		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		sched_setaffinity(0, sizeof(one), &one);
		watched = cpu;
	}
	return unused;
}

static bool another_is_due(void)
{
	for (const uint64_t end = thread_cpu_ns() + work_ns; thread_cpu_ns() < end;)
		;
	return !input_ends(0);
}

static void start_thread(void *(*run)(void *))
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, run, NULL);
	require(!errno, "pthread_create");
	pthread_detach(thread);
}

static void *relay(void *unused)
{
	if (another_is_due())
		start_thread(relay);
	return live(unused);
}

static void map_untouched(uint64_t count)
{
	/* Neighbours differ, or the kernel would join them. */
	while (count--)
		require(mmap(NULL, 1, count % 2 ? PROT_READ : PROT_NONE,
		             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED,
		        "mmap");
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "threads";

	lifetime_ms = (int)argument(argc, argv, 2, 200);
	work_ns = argument(argc, argv, 3, 300) * NS_PER_US;
	map_untouched(argument(argc, argv, 4, 0));
	signal(SIGCHLD, SIG_IGN);
	printf("%p\n", (const volatile void *)&watched);
	fflush(stdout);
	if (strcmp(mode, "relay") == 0)
		pthread_exit(relay(NULL));
	while (another_is_due()) {
		if (strcmp(mode, "threads") == 0)
			start_thread(live);
		else if (fork() == 0)
			_exit(live(NULL) != NULL);
	}
	pthread_exit(live(NULL));
}
