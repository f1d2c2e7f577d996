/*
 * What a guest's tests need done beside the profiler.
 *
 * bystander hog COMMAND...: runs the command while every general counter of CPU 0 is taken.
 * bystander mmcr: prints POWER's MMCR1 and MMCRA, as the driver has programmed them.
 */
#include <inttypes.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/syscall.h>

#include "tests/workloads/workload.h"

enum {
	MAX_COUNTERS = 32
};

static int hog(char **command)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_HARDWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_HW_INSTRUCTIONS,
		.pinned = 1,
	};

	/* The command inherits the descriptors. Those that find no counter do nothing. */
	for (int i = 0; i < MAX_COUNTERS; i++)
		require(syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0) >= 0, "perf_event_open");
	require(execvp(command[0], command) == 0, command[0]);
	return 0;
}

int main(int argc, char **argv)
{
	if (argc > 2 && strcmp(argv[1], "hog") == 0)
		return hog(argv + 2);
#ifdef __powerpc64__
	if (argc == 2 && strcmp(argv[1], "mmcr") == 0) {
		uint64_t mmcr1;
		uint64_t mmcra;

		__asm__ volatile("mfspr %0, 782; mfspr %1, 770" : "=r"(mmcr1), "=r"(mmcra));
		printf("0x%" PRIx64 " 0x%" PRIx64 "\n", mmcr1, mmcra);
		return 0;
	}
#endif
	fprintf(stderr, "usage: bystander hog COMMAND... | bystander mmcr (on POWER)\n");
	return 2;
}
