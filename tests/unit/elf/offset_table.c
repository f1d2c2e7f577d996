/* A search through an op_offset_table finds what a scan of the plain offsets does. */
#include "elf/worker/offset_list.h"
#include "tests/unit/unit.h"

enum {
	COUNT = 300,
};

static void check_table(uint64_t seed, uint32_t longest_step)
{
	CLEANUP(op_offset_list_free) struct op_offset_list list = { 0 };
	uint32_t offsets[COUNT];
	uint32_t rank = 0;

	for (uint32_t i = 0; i < COUNT; i++) {
		offsets[i] = (i ? offsets[i - 1] + 1 : 0) + random_below(&seed, longest_step);
		assert_true(op_offset_list_add(&list, offsets[i], OP_OFFSET_VALUES - 1 - i));
	}
	const struct op_offset_table table = op_offset_list_table(&list);

	for (uint32_t offset = 0; offset < offsets[COUNT - 1] + 3 * KIB; offset++) {
		const bool is_entry = rank < COUNT && offsets[rank] == offset;

		rank += is_entry;
		assert_int_equal(op_offset_table_rank(&table, offset), rank);
		assert_int_equal(op_offset_table_ends_at(&table, rank, offset), is_entry);
		if (is_entry)
			assert_int_equal(op_offset_entry_value(table.entries[rank - 1]),
			                 OP_OFFSET_VALUES - rank);
	}
	assert_int_equal(op_offset_table_rank(&table, UINT32_MAX), COUNT);
}

static void every_offset_has_its_rank(void **state UNUSED)
{
	static const uint32_t longest_steps[] = { 1, 20, KIB, 5 * KIB };

	for (size_t i = 0; i < ARRAY_SIZE(longest_steps); i++)
		check_table(i << 20, longest_steps[i]);
	assert_int_equal(op_offset_table_rank(&(struct op_offset_table){ 0 }, 7), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(every_offset_has_its_rank) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
