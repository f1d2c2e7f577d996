/*
 * shortlived [PROCESSES [US]]: forks PROCESSES (200) children in turn, each of which computes for
 * US (3000) microseconds in brief(). Prints the CPU seconds of all, itself included.
 */
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

static NOINLINE void brief(uint64_t ns)
{
	spin_until(ns, 1);
}

static double cpu_seconds(int who)
{
	struct rusage usage;

	require(getrusage(who, &usage) == 0, "getrusage");
	return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
	       (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

int main(int argc, char **argv)
{
	const uint64_t ns = argument(argc, argv, 2, 3000) * NS_PER_US;

	for (uint64_t left = argument(argc, argv, 1, 200); left; left--) {
		const pid_t child = fork();

		require(child >= 0, "fork");
		if (!child) {
			TIMED_PART("brief", brief(ns));
			_exit(0);
		}
		require(waitpid(child, NULL, 0) == child, "waitpid");
	}
	printf("%.6f\n", cpu_seconds(RUSAGE_SELF) + cpu_seconds(RUSAGE_CHILDREN));
	return 0;
}
