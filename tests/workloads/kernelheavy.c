/*
 * kernelheavy [MS]: uses MS (1000) ms of CPU time: 80% in the kernel, reading /dev/zero from
 * in_kernel(), and 20% in in_user().
 */
#include <fcntl.h>

#include "tests/workloads/workload.h"

static NOINLINE void in_kernel(int zero, uint64_t deadline)
{
	static char bytes[MIB];

	while (thread_cpu_ns() < deadline)
		require(read(zero, bytes, sizeof(bytes)) > 0, "read");
}

static NOINLINE void in_user(uint64_t deadline)
{
	spin_until(deadline, 1);
}

int main(int argc, char **argv)
{
	const uint64_t fifth = argument(argc, argv, 1, 1000) * NS_PER_MS / 5;
	const int zero = open("/dev/zero", O_RDONLY | O_CLOEXEC);
	const uint64_t start = thread_cpu_ns();

	require(zero >= 0, "/dev/zero");
	TIMED_PART("in_kernel", in_kernel(zero, start + 4 * fifth));
	TIMED_PART("in_user", in_user(start + 5 * fifth));
	return 0;
}
