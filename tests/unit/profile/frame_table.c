/* The table of frames to locations. */
#include "profile/frame_table.h"

#include "tests/unit/report/fake_symbolizer.h"

static uint32_t add(struct op_frame_table *table, struct op_stack_store *store,
                    struct op_frame frame)
{
	const uint32_t id = op_stack_store_add_frame(store, &frame);

	assert_true(op_frame_table_add(table, store, id));
	assert_true(op_frame_table_has(table, id));
	return op_frame_table_index(table, id);
}

static void each_frame_has_its_locations_innermost_first(void **state UNUSED)
{
	static const struct op_location inlined[] = { { "inner", "b.h", 3 },
		                                      { "middle", "a.h", 7 },
		                                      { 0 } };
	struct op_image image = { "/bin/a", .names = { "plain", "outer" }, .inlined[1] = inlined };
	struct op_stack_store *store = op_stack_store_new(MIB);
	AUTO_FRAME_TABLE struct op_frame_table table = { 0 };

	assert_int_equal(add(&table, store, in_function(&image, 0)), 0);
	assert_true(op_frame_table_symbolize(&table, NULL, OP_NAMES_AND_LINES));
	image.names[0] = "not asked for again";
	assert_int_equal(add(&table, store, in_function(&image, 1)), 1);
	assert_int_equal(add(&table, store, in_function(&image, 0)), 0);
	assert_true(op_frame_table_symbolize(&table, NULL, OP_NAMES_AND_LINES));
	const struct op_name *names = table.names.items;

	assert_int_equal(table.names.count, 2);
	assert_int_equal(op_name_count(&names[0]), 1);
	assert_string_equal(op_name_location(&names[0], 0)->function, "plain");
	assert_int_equal(op_name_count(&names[1]), 3);
	assert_string_equal(op_name_location(&names[1], 0)->function, "inner");
	assert_int_equal(op_name_location(&names[1], 1)->line, 7);
	assert_string_equal(op_name_location(&names[1], 2)->function, "outer");
	assert_string_equal(op_name_location(&names[1], 2)->file, "my src/a.c");
	op_ref_put(op_stack_store_ref(store));
}

static void a_refresh_copies_only_names_that_changed(void **state UNUSED)
{
	char function[] = "inner";
	const struct op_location inlined[] = { { function }, { 0 } };
	struct op_image image = { "/bin/a" };
	struct op_stack_store *store = op_stack_store_new(MIB);
	AUTO_FRAME_TABLE struct op_frame_table table = { 0 };
	const uint32_t index = add(&table, store, in_function(&image, 0));

	assert_true(op_frame_table_symbolize(&table, NULL, OP_NAMES_ONLY));
	const struct op_name *name = &table.names.items[index];

	assert_int_equal(name->quality, OP_NAME_UNKNOWN);
	image.names[0] = "late";
	image.inlined[0] = inlined;
	assert_true(op_frame_table_refresh(&table, NULL, &index, 1));
	const size_t bytes = table.strings.bytes;

	for (int i = 0; i < 10000; i++)
		assert_true(op_frame_table_refresh(&table, NULL, &index, 1));
	assert_int_equal(table.strings.bytes, bytes);
	function[0] = 'I';
	assert_int_equal(name->quality, OP_NAME_SYMBOL);
	assert_string_equal(name->real.function, "late");
	assert_string_equal(op_name_location(name, 0)->function, "inner");
	assert_true(op_frame_table_refresh(&table, NULL, &index, 1));
	assert_string_equal(op_name_location(name, 0)->function, "Inner");
	op_ref_put(op_stack_store_ref(store));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_frame_has_its_locations_innermost_first),
		cmocka_unit_test(a_refresh_copies_only_names_that_changed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
