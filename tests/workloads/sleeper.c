/*
 * sleeper: sleeps 300 ms in 3 calls from long_naps(), and 100 ms in 50 from short_naps(). Prints
 * the microseconds that each really took.
 */
#include <inttypes.h>

#include "tests/workloads/workload.h"

uint64_t long_naps(void);
uint64_t short_naps(void);

static ALWAYS_INLINE uint64_t nap(int times, useconds_t each)
{
	const uint64_t start = op_now();

	for (int i = 0; i < times; i++)
		usleep(each);
	return (op_now() - start) / NS_PER_US;
}

NOINLINE uint64_t long_naps(void)
{
	return nap(3, 100000);
}

NOINLINE uint64_t short_naps(void)
{
	return nap(50, 1930);
}

int main(void)
{
	uint64_t in_long;

	TIMED_PART("long_naps", in_long = long_naps());
	const uint64_t in_short = short_naps();

	printf("%" PRIu64 " %" PRIu64 "\n", in_long, in_short);
	return 0;
}
