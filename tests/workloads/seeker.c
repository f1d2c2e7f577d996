/*
 * seeker edges: gives lseek and getpgid the numbers at the edges of their arguments' types. Each
 * 32-bit one comes three times: extended by zeroes, by ones, and by other bits.
 * seeker pairs N: seeks N times in descriptor 100, then N times in 101, neither of which is open.
 * Each call has its own pair of one of 1,000 offsets and one of 7 values of whence.
 */
#include <limits.h>
#include <sys/syscall.h>

#include "tests/workloads/workload.h"

static void pass_edges(void)
{
	static const int32_t ints[] = {
		INT32_MIN, INT32_MIN + 1, -2000000, -101,      -100, -99, -1, 0, 1, 4, 5,
		6,         1000,          1001,     INT32_MAX,
	};
	static const uint64_t uppers[] = { 0, UINT32_MAX, 0x1234 };
	static const long longs[] = { LONG_MIN, -101, -100, -5, -1, 0, 5, 1000, 5000, LONG_MAX };

	for (size_t i = 0; i < ARRAY_SIZE(ints) * ARRAY_SIZE(uppers); i++) {
		const long word = (long)(uppers[i % ARRAY_SIZE(uppers)] << 32 |
		                         (uint32_t)ints[i / ARRAY_SIZE(uppers)]);

		syscall(SYS_getpgid, word);
		syscall(SYS_lseek, 100L, longs[i % ARRAY_SIZE(longs)], word);
	}
}

int main(int argc, char **argv)
{
	const long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;

	if (!count)
		pass_edges();
	for (long i = 0; i < 2 * count; i++) {
		syscall(SYS_lseek, 100 + i / count, i % 1000, i % 7);
		if (i % 100 == 0)
			usleep(1000);
	}
	return 0;
}
