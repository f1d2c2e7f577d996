/* What the daemon checks of an index before it uses it. */
#include "tests/unit/elf/indexing.h"

/* Each is what a worker that was taken over might send. */
static void a_malformed_index_is_refused(void **state UNUSED)
{
	const struct sample {
		struct op_unwind_rule rule;
		_Alignas(OP_INDEX_ALIGNMENT) uint32_t rows[2];
		uint32_t before[2];
		char strings[8];
		struct op_named_range functions[2];
		struct op_index_trailer trailer;
	} good = { .rows = { op_offset_entry(16, 0), op_offset_entry(32, 1) },
		   .before = { 0, 2 },
		   .strings = "\0ab",
		   .functions = { { 16, 16, 1 }, { 32, 16, 0 } },
		   .trailer = { OP_INDEX_MAGIC, .function_count = 2, .rule_count = 1,
		                .rows = { 2, 2 }, .string_bytes = 8 } };
	struct sample bad[13];
	struct op_index *index;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		bad[i] = good;
	bad[0].trailer.magic++;
	bad[1].trailer.rows.entries = UINT32_MAX;
	bad[2].trailer.string_bytes++;
	bad[3].trailer.debug_link = 8;
	bad[4].trailer.build_id.size = OP_BUILD_ID_MAX + 1;
	bad[5].functions[0].name = 8;
	bad[6].functions[0].size++;
	bad[7].functions[1].offset = UINT64_MAX;
	bad[8].rule.spare.reg = OP_REGISTERS;
	bad[9].rule.cfa.kind = OP_REG_RULE_KINDS;
	bad[10].before[0] = 3;
	bad[11].before[1] = 3;
	bad[12].strings[7] = 'c';
	assert_int_equal(op_index_load((const uint8_t *)&good, sizeof(good), 1, &index, NULL), 0);
	assert_ptr_equal(op_unwind_table_find(&index->rows, 31), &good.rule);
	/* This row names a rule that is not there. */
	assert_null(op_unwind_table_find(&index->rows, 32));
	op_index_free(index);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(
			op_index_load((const uint8_t *)&bad[i], sizeof(good), 1, &index, NULL),
			-ENOEXEC);
	for (size_t size = 0; size < sizeof(good); size++)
		assert_int_equal(op_index_load((const uint8_t *)&good, size, 1, &index, NULL),
		                 -ENOEXEC);
}

/* The unwinder keeps a rule's number in 16 bits. */
static void too_many_rules_are_refused(void **state UNUSED)
{
	for (uint32_t count = OP_INDEX_RULES_MAX; count <= OP_INDEX_RULES_MAX + 2; count += 2) {
		const struct op_index_trailer trailer = { OP_INDEX_MAGIC, .rule_count = count,
			                                  .string_bytes = 8 };
		const size_t size = count * sizeof(struct op_unwind_rule) + 8 + sizeof(trailer);
		AUTO_FREE uint8_t *bytes = calloc(1, size);
		AUTO_INDEX struct op_index *index = NULL;

		memcpy(bytes + size - sizeof(trailer), &trailer, sizeof(trailer));
		assert_int_equal(op_index_load(bytes, size, 1, &index, NULL),
		                 count > OP_INDEX_RULES_MAX ? -ENOEXEC : 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_malformed_index_is_refused),
		cmocka_unit_test(too_many_rules_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
