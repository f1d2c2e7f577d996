/* A sample's block of sections. */
#include "tests/unit/base/sections_rig.h"

static struct op_sections *three_sections(void)
{
	return with_ibs(with_section(ACCESS(1, 2), UNKNOWN_SECTION, "odd size", 9),
	                (uint64_t[]){ 7, 8, 9 }, 3);
}

static void sections_are_found_by_type(void **state UNUSED)
{
	struct op_sections *sections = three_sections();
	const struct op_section unknown = op_sections_find(sections, UNKNOWN_SECTION);

	assert_access(sections, (struct op_memory_access){ 1, 2 });
	assert_int_equal(unknown.size, 9);
	assert_string_equal(unknown.data, "odd size");
	assert_int_equal(op_ibs_registers_of(sections).values[2], 9);
	assert_int_equal((uintptr_t)op_sections_find(sections, OP_SECTION_IBS).data % 8, 0);
	assert_null(op_sections_find(sections, OP_SECTION_UNWOUND).data);
	assert_null(op_sections_find(NULL, OP_SECTION_IBS).data);
	/* An empty section differs from none. */
	assert_non_null(op_sections_add(sections, OP_SECTION_UNWOUND, 0));
	assert_non_null(op_sections_find(sections, OP_SECTION_UNWOUND).data);
}

static void removing_and_selecting_leave_the_others_whole(void **state UNUSED)
{
	static struct op_section_buffer buffer;
	struct op_sections *sections = three_sections();
	const struct op_sections *selected =
		op_sections_select(sections, ~OP_SECTION_BIT(OP_SECTION_MEMORY), &buffer);

	op_sections_set_memory_access(sections, &(struct op_memory_access){ 0 });
	assert_int_equal(sections->types,
	                 OP_SECTION_BIT(UNKNOWN_SECTION) | OP_SECTION_BIT(OP_SECTION_IBS));
	assert_string_equal(op_sections_find(sections, UNKNOWN_SECTION).data, "odd size");
	assert_int_equal(op_ibs_registers_of(sections).values[0], 7);
	assert_memory_equal(selected, sections, op_sections_size(sections));
	assert_ptr_equal(op_sections_select(sections, UINT32_MAX, &buffer), sections);
	assert_int_equal(op_sections_size(op_sections_select(sections, 0, &buffer)), 0);
}

static void a_block_is_bounded(void **state UNUSED)
{
	const size_t largest = (OP_SECTIONS_MAX_WORDS - 1) * sizeof(uint64_t);
	struct op_sections *sections = ACCESS(1);
	uint64_t copy[8];

	op_sections_copy(copy, sections);
	assert_null(op_sections_add((struct op_sections *)copy, UNKNOWN_SECTION, 0));
	assert_null(op_sections_add(sections, OP_SECTION_MEMORY, 8));
	assert_null(op_sections_add(NULL, UNKNOWN_SECTION, 8));
	sections = no_sections();
	assert_null(op_sections_add(sections, UNKNOWN_SECTION, SIZE_MAX));
	assert_null(op_sections_add(sections, UNKNOWN_SECTION, largest + 1));
	assert_non_null(op_sections_add(sections, UNKNOWN_SECTION, largest));
	assert_null(op_sections_add(sections, OP_SECTION_IBS, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sections_are_found_by_type),
		cmocka_unit_test(removing_and_selecting_leave_the_others_whole),
		cmocka_unit_test(a_block_is_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
