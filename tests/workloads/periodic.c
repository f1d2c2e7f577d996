/*
 * periodic NS [MS]: for MS (500) ms of CPU time, is in quarter() for the first quarter of every NS
 * nanoseconds, and otherwise in rest(), keeping time as a frame loop does. A child does the work,
 * so that its events are inherited. Prints the percentage of its time that quarter() really had.
 */
#include <sys/wait.h>

#include "tests/workloads/workload.h"

/* Between two readings of the clock that are further apart, the thread was not running. */
#define MAX_STEP_NS (100 * NS_PER_US)

uint64_t quarter(uint64_t period);
uint64_t rest(uint64_t period);

/* Returns the time for which it ran. */
static ALWAYS_INLINE uint64_t spin_while(uint64_t period, bool in_quarter)
{
	uint64_t ran = 0;

	for (uint64_t now = op_now(); (now % period < period / 4) == in_quarter;) {
		const uint64_t before = now;

		/* Keeps most samples here, and out of the vDSO. */
		for (int i = 0; i < 2000; i++)
			__asm__ volatile("");
		now = op_now();
		ran += now - before < MAX_STEP_NS ? now - before : 0;
	}
	return ran;
}

NOINLINE uint64_t quarter(uint64_t period)
{
	return spin_while(period, true);
}

NOINLINE uint64_t rest(uint64_t period)
{
	return spin_while(period, false);
}

int main(int argc, char **argv)
{
	const uint64_t period = argument(argc, argv, 1, NS_PER_MS);
	const uint64_t total = argument(argc, argv, 2, 500) * NS_PER_MS;
	const pid_t child = fork();
	uint64_t in_quarter = 0;
	uint64_t in_rest = 0;
	int status;

	require(child >= 0, "fork");
	if (child)
		return waitpid(child, &status, 0) != child || status != 0;
	/* The sum also has preemptions that were shorter than MAX_STEP_NS. */
	while (in_quarter + in_rest < total || thread_cpu_ns() < total) {
		in_quarter += quarter(period);
		in_rest += rest(period);
	}
	printf("%.2f\n", 100.0 * (double)in_quarter / (double)(in_quarter + in_rest));
	return 0;
}
