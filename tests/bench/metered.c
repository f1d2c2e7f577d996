/*
 * metered FILE COMMAND...: runs the command, and writes to FILE the CPU seconds of it and its
 * children, and the seconds that it lasted. This tells a workload's cost from its profiler's.
 */
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

static double seconds(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
	const uint64_t start = op_now();
	struct rusage usage;
	int status;

	require(argc > 2, "usage: metered FILE COMMAND...");
	const pid_t child = fork();

	require(child >= 0, "fork");
	require(child || execvp(argv[2], argv + 2) == 0, argv[2]);
	require(wait4(child, &status, 0, &usage) == child, "wait4");
	const double lasted = (double)(op_now() - start) / 1e9;
	FILE *file = fopen(argv[1], "we");

	require(file, argv[1]);
	fprintf(file, "%f %f\n", seconds(usage.ru_utime) + seconds(usage.ru_stime), lasted);
	require(fclose(file) == 0, argv[1]);
	return status != 0;
}
