/* The radix sort, with keys of every shape. */
#include "base/sort.h"

#include "base/table.h"
#include "tests/unit/unit.h"

struct item {
	uint64_t key;
	uint64_t position;
};

static uint64_t key_at(uint64_t position, uint64_t mask)
{
	return op_hash_mix(position, mask) & mask;
}

static void sorts_stably(size_t count, uint64_t mask)
{
	AUTO_FREE struct item *items = calloc(count + 1, sizeof(*items));

	for (size_t i = 0; i < count; i++)
		items[i] = (struct item){ key_at(i, mask), i };
	assert_true(op_sort_by_key(items, count, sizeof(*items)));
	for (size_t i = 0; i < count; i++) {
		assert_true(items[i].position < count);
		assert_int_equal(items[i].key, key_at(items[i].position, mask));
		assert_true(!i || items[i - 1].key < items[i].key ||
		            (items[i - 1].key == items[i].key &&
		             items[i - 1].position < items[i].position));
	}
}

static void equal_keys_keep_their_order(void **state UNUSED)
{
	static const uint64_t masks[] = { 0,          7,
		                          0xfffff0,   UINT64_C(0x1fffffffff),
		                          UINT64_MAX, UINT64_C(0x8000010000100003) };
	static const size_t counts[] = { 0, 1, 2, 24, 25, 5000 };

	for (size_t i = 0; i < ARRAY_SIZE(masks); i++)
		for (size_t k = 0; k < ARRAY_SIZE(counts); k++)
			sorts_stably(counts[k], masks[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(equal_keys_keep_their_order) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
