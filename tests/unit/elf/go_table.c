/* Go's table in both of its layouts. tests/shell/matrix/go.bats has real programs. */
#include "elf/worker/input.h"
#include "tests/unit/elf/go_builder.h"
#include "tests/unit/elf/indexing.h"

static void expect_locations(const struct op_text *file, uint64_t offset, uint32_t max,
                             const char *expected)
{
	AUTO_INPUT struct op_input input = { 0 };
	AUTO_TEXT struct op_text text = { 0 };
	struct op_location found[4];

	assert_int_equal(op_input_open(&input, op_cursor_over(file->data, file->size),
	                               (struct op_cursor){ 0 }, NULL),
	                 0);
	const struct op_go_table table = op_go_table_find(&input.image);
	const uint32_t count = op_go_locate(&table, offset + CODE_BIAS, found, max);

	for (uint32_t i = 0; i < count; i++)
		op_text_printf(&text, "%s %s:%u;", found[i].function, found[i].file ?: "",
		               found[i].line);
	assert_string_equal(op_text_string(&text), expected);
}

static void an_address_has_its_inlined_calls_and_their_lines(void **state UNUSED)
{
	for (int since_1_20 = 0; since_1_20 < 2; since_1_20++) {
		AUTO_TEXT struct op_text file = { 0 };

		write_go_elf(&file, since_1_20);
		expect_locations(&file, GO_OUTER, 4, "main.outer a.go:10;");
		expect_locations(&file, GO_OUTER + 15, 4,
		                 "main.middle a.go:20;main.outer a.go:10;");
		expect_locations(&file, GO_OUTER + 16, 4,
		                 "main.inner b.go:30;main.middle a.go:20;main.outer a.go:10;");
		expect_locations(&file, GO_OUTER + 16, 2, "main.outer :0;");
		expect_locations(&file, GO_OUTER - 1, 4, "");
		expect_locations(&file, GO_ROOT + 32, 4, "");
	}
}

static void go_1_27_has_them_further_on_in_its_module(void **state UNUSED)
{
	AUTO_TEXT struct op_text file = { 0 };

	write_go_elf(&file, true);
	memcpy(&file.data[GO_MODULE_AT + 43 * 8], &file.data[GO_MODULE_AT + 40 * 8], 8);
	file.data[GO_MODULE_AT + 40 * 8] += 4;
	expect_locations(&file, GO_OUTER + 15, 4, "main.middle a.go:20;main.outer a.go:10;");
}

static void inlined_calls_that_are_not_found_are_not_invented(void **state UNUSED)
{
	AUTO_TEXT struct op_text file = { 0 };

	write_go_elf(&file, true);
	file.data[GO_MODULE_AT + 40 * 8] += 4;
	expect_locations(&file, GO_OUTER + 16, 4, "main.outer :0;");
	file.data[GO_MODULE_AT]++;
	expect_locations(&file, GO_OUTER, 4, "");
}

static void expect_rule(const struct op_index *index, uint32_t offset, int32_t cfa, uint32_t flags)
{
	const struct op_unwind_rule *rule = op_unwind_table_find(&index->rows, offset);

	assert_int_equal(rule->cfa.offset, cfa);
	assert_int_equal(rule->flags, flags);
}

static void the_index_has_its_names_and_frames(void **state)
{
	AUTO_TEXT struct op_text file = { 0 };

	write_go_elf(&file, true);
	AUTO_CLOSE int fd = file_of(&file);
	AUTO_INDEX struct op_index *index = index_files(*state, fd, -1);

	assert_string_equal(index->strings + op_ranges_find(index->functions, GO_ROOT - 1)->name,
	                    "main.outer");
	expect_rule(index, GO_OUTER, 8, 0);
	expect_rule(index, GO_OUTER + 1, 16, 0);
	expect_rule(index, GO_OUTER + 4, 16, OP_UNWIND_RULE_FRAMED);
	expect_rule(index, GO_OUTER + 8, 32, OP_UNWIND_RULE_FRAMED);
	expect_rule(index, GO_OUTER + 25, 8, 0);
	expect_rule(index, GO_ROOT, 0, OP_UNWIND_RULE_ROOT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_address_has_its_inlined_calls_and_their_lines),
		cmocka_unit_test(go_1_27_has_them_further_on_in_its_module),
		cmocka_unit_test(inlined_calls_that_are_not_found_are_not_invented),
		cmocka_unit_test(the_index_has_its_names_and_frames),
	};

	return cmocka_run_group_tests(tests, start_indexer, stop_indexer);
}
