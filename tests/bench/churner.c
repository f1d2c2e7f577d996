/*
 * churner mappings|threads|processes: for each line of its input, does a turn of small tasks, and
 * prints the CPU seconds that they took. Each task makes a page executable, or has a thread or a
 * process of its own, and calls work().
 */
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

static uint64_t steps;

static NOINLINE void *work(void *unused)
{
	uint64_t state = 1;

	for (uint64_t left = steps; left; left--) {
		state = state * UINT64_C(6364136223846793005) + 1;
		__asm__ volatile("" : "+r"(state));
	}
	return unused;
}

static void with_mapping(void)
{
	static char *page;

	page = page ?: mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(mprotect(page, 1, PROT_READ | PROT_WRITE) == 0, "mprotect");
	++*page;
	require(mprotect(page, 1, PROT_READ | PROT_EXEC) == 0, "mprotect");
	work(NULL);
}

static void with_thread(void)
{
	pthread_t thread;

	errno = pthread_create(&thread, NULL, work, NULL);
	require(!errno, "pthread_create");
	pthread_join(thread, NULL);
}

static void with_process(void)
{
	const pid_t child = fork();

	if (!child)
		_exit(work(NULL) != NULL);
	require(child > 0 && waitpid(child, NULL, 0) == child, "fork");
}

static double cpu_seconds(void)
{
	struct rusage children;

	require(getrusage(RUSAGE_CHILDREN, &children) == 0, "getrusage");
	return (double)op_clock_ns(CLOCK_PROCESS_CPUTIME_ID) / 1e9 +
	       (double)(children.ru_utime.tv_sec + children.ru_stime.tv_sec) +
	       (double)(children.ru_utime.tv_usec + children.ru_stime.tv_usec) / 1e6;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
		uint64_t steps;
		int tasks;
	} kinds[] = { { "mappings", with_mapping, 15000, 4800 },
		      { "threads", with_thread, 40000, 1500 },
		      { "processes", with_process, 200000, 300 } };
	size_t kind = 0;

	while (argc == 2 && kind < ARRAY_SIZE(kinds) && strcmp(argv[1], kinds[kind].name) != 0)
		kind++;
	require(argc == 2 && kind < ARRAY_SIZE(kinds), "usage: churner mappings|threads|processes");
	steps = kinds[kind].steps;
	while (getchar() == '\n') {
		const double before = cpu_seconds();

		for (int i = 0; i < kinds[kind].tasks; i++)
			kinds[kind].run();
		printf("%f\n", cpu_seconds() - before);
		fflush(stdout);
	}
	return 0;
}
