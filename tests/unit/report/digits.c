/* Numbers as the text format writes them, beside printf. */
#include <inttypes.h>
#include <stdio.h>

#include "base/table.h"
#include "report/stream/digits.h"
#include "tests/unit/unit.h"

static void check(uint64_t value)
{
	const uint32_t fraction = (uint32_t)(value % NS_PER_SEC);
	char expected[64];
	char made[64];

	snprintf(expected, sizeof(expected), "%" PRIu64 ".%09" PRIu32 "%" PRIx64, value, fraction,
	         value);
	*op_put_hex(op_put_nine_digits(op_put_decimal(made, value, '.'), fraction), value) = '\0';
	assert_string_equal(made, expected);
}

static void they_are_what_printf_writes(void **state UNUSED)
{
	for (uint64_t i = 0; i < 10000; i++) {
		check(i);
		check(i * 100010001);
		check(op_hash_mix(i, 1) >> i % 64);
	}
	for (uint64_t i = 0, power = 1; i < 64; i++, power *= 10) {
		check(power - 1);
		check(power);
		check(UINT64_MAX >> i);
		check(UINT64_C(1) << i);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(they_are_what_printf_writes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
