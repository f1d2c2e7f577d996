/* cmocka with the headers that it needs, and seeded random numbers for property tests. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* cmocka 2 deprecates assertions for which 1.1 has no substitute, and takes a name of ours. */
#define CMOCKA_DISABLE_DEPRECATION_WARNINGS
#include <cmocka.h>
#undef stop

#include "base/table.h"

#define assert_contains(text, part)                                                                \
	do {                                                                                       \
		if (!strstr(text, part))                                                           \
			fail_msg("no '%s' in '%s'", part, text);                                   \
	} while (0)

#define EVENTUALLY(condition)                                                                      \
	for (const uint64_t deadline = op_now() + 30 * NS_PER_SEC; !(condition); usleep(2000))     \
	assert_true(op_now() < deadline)

/* The same seed always gives the same numbers. */
static inline uint64_t random_next(uint64_t *seed)
{
	return op_hash_mix(++*seed, UINT64_C(0x2545f4914f6cdd1d));
}

static inline uint32_t random_below(uint64_t *seed, uint32_t end)
{
	return (uint32_t)(random_next(seed) % end);
}

/* A number of any length from 1 to 64 bits. */
static inline uint64_t random_wide(uint64_t *seed)
{
	const uint32_t shift = random_below(seed, 64);

	return random_next(seed) >> shift;
}
