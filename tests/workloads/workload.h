/* What the workloads share. They pace themselves by CPU time, so a loaded machine changes nothing.
 */
#pragma once

#include <stdio.h>

#include "base/util.h"

/* The number in argv[index], or `otherwise` if there are fewer arguments. */
static inline uint64_t argument(int argc, char **argv, int index, uint64_t otherwise)
{
	char *end;

	if (index >= argc)
		return otherwise;
	const uint64_t number = strtoull(argv[index], &end, 0);

	if (end == argv[index] || *end) {
		fprintf(stderr, "%s: '%s' is not a number\n", argv[0], argv[index]);
		exit(2);
	}
	return number;
}

static inline void require(bool condition, const char *what)
{
	if (!condition) {
		perror(what);
		exit(1);
	}
}

static inline uint64_t thread_cpu_ns(void)
{
	return op_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/*
 * Computes in the calling function until the thread's CPU clock reads `deadline`. Callers pass
 * different values of `salt`, so that the compiler cannot fold them into one function.
 */
static ALWAYS_INLINE void spin_until(uint64_t deadline, uint64_t salt)
{
	uint64_t state = salt;

	while (thread_cpu_ns() < deadline) {
		for (int i = 0; i < 100000; i++) {
			state = state * UINT64_C(6364136223846793005) + salt;
			__asm__ volatile("" : "+r"(state));
		}
	}
}
