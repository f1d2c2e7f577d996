/* split [MS]: uses MS (1000) ms of CPU time: 60% in hot(), 30% in warm() and 10% in cold(). */
#include "tests/workloads/workload.h"

#define ROUND_NS (200 * NS_PER_MS)

void hot(uint64_t deadline);
void warm(uint64_t deadline);
void cold(uint64_t deadline);

NOINLINE void hot(uint64_t deadline)
{
	spin_until(deadline, 1);
}

NOINLINE void warm(uint64_t deadline)
{
	spin_until(deadline, 3);
}

NOINLINE void cold(uint64_t deadline)
{
	spin_until(deadline, 5);
}

int main(int argc, char **argv)
{
	const uint64_t start = thread_cpu_ns();
	const uint64_t end = start + argument(argc, argv, 1, 1000) * NS_PER_MS;

	for (uint64_t at = start; at < end; at += ROUND_NS) {
		const uint64_t tenth = MIN(ROUND_NS, end - at) / 10;

		TIMED_PART("hot", hot(at + 6 * tenth));
		TIMED_PART("warm", warm(at + 9 * tenth));
		TIMED_PART("cold", cold(at + 10 * tenth));
	}
	return 0;
}
