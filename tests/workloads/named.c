/*
 * named [MILLISECONDS]: computes in one function, whose name is chosen when this is compiled, so
 * that two builds have different names at the same offsets. It is also built as a library.
 */
#include "tests/workloads/workload.h"

void entry(uint64_t milliseconds);

static NOINLINE void NAME(uint64_t milliseconds)
{
	spin_until(thread_cpu_ns() + milliseconds * NS_PER_MS, 1);
}

/* A call through this stays a call to the function as it is named. */
static void (*volatile const hot)(uint64_t) = NAME;

void entry(uint64_t milliseconds)
{
	hot(milliseconds);
}

int main(int argc, char **argv)
{
	entry(argument(argc, argv, 1, 100));
	return 0;
}
