/* Every row of real libraries, against what libdw makes of the same call frame programs. */
#include <elfutils/libdw.h>
#include <fcntl.h>

#include "elf/arch.h"
#include "elf/worker/elf_file.h"
#include "tests/unit/elf/indexing.h"
#include "tests/unit/elf/offset_entries.h"

/* libdw says "at CFA + n" as these two operations. Returns n, or 0 for anything else. */
static int64_t saved_at(Dwarf_Frame *frame, int reg)
{
	Dwarf_Op room[3];
	Dwarf_Op *ops;
	size_t count;

	assert_int_equal(dwarf_frame_register(frame, reg, room, &ops, &count), 0);
	return count == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst
	               ? (int64_t)ops[1].number
	               : 0;
}

static int64_t offset_from_cfa(struct op_reg_rule place)
{
	return place.kind == OP_REG_RULE_AT_CFA ? place.offset : 0;
}

/* Returns false where libdw has nothing to say. */
static bool compare(Dwarf_CFI *cfi, const struct op_elf *elf, uint64_t offset,
                    const struct op_unwind_rule *rule)
{
	const struct op_arch *machine = op_arch_find(elf->header.e_machine);
	AUTO_FREE Dwarf_Frame *frame = NULL;
	uint64_t address;
	Dwarf_Op *cfa;
	size_t count;

	if (!op_elf_code_address(elf, offset, &address) ||
	    dwarf_cfi_addrframe(cfi, address, &frame) < 0)
		return false;
	assert_false(rule->flags & OP_UNWIND_RULE_GUESS);
	if (rule->flags & (OP_UNWIND_RULE_ROOT | OP_UNWIND_RULE_LANDING) ||
	    dwarf_frame_cfa(frame, &cfa, &count) < 0 || count != 1)
		return false;
	assert_int_equal(rule->cfa.kind, OP_REG_RULE_REGISTER);
	assert_int_equal(rule->cfa.reg, cfa->number);
	assert_int_equal(rule->cfa.offset, cfa->number2);
	assert_int_equal(offset_from_cfa(rule->ra),
	                 saved_at(frame, dwarf_frame_info(frame, NULL, NULL, NULL)));
	assert_int_equal(offset_from_cfa(rule->fp), saved_at(frame, machine->fp));
	assert_int_equal(offset_from_cfa(rule->spare), saved_at(frame, machine->spare));
	return true;
}

static const struct op_unwind_rule *rule_of_row(const struct op_unwind_table *rows, uint32_t row)
{
	return &rows->rules[op_offset_entry_value(rows->rule_at.entries[row])];
}

static void check_library(struct op_indexer *indexer, const char *path)
{
	AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_TEXT struct op_text bytes = { 0 };
	CLEANUP(op_elf_close) struct op_elf elf = { 0 };
	uint32_t compared = 0;
	uint32_t starts = 0;

	if (file < 0) {
		print_message("needs %s\n", path);
		skip();
	}
	assert_int_equal(op_read_all(file, 64 * MIB, &bytes), 0);
	assert_int_equal(op_elf_open(&elf, (const uint8_t *)bytes.data, bytes.size, NULL), 0);
	AUTO_INDEX struct op_index *index = index_files(indexer, file, -1);
	const struct op_unwind_table *rows = &index->rows;
	const uint32_t count = rows->rule_at.count;
	Dwarf_CFI *cfi = dwarf_getcfi_elf(elf.handle);

	for (uint32_t i = 0; i + 1 < count; i++) {
		const struct op_unwind_rule *rule = rule_of_row(rows, i);
		const uint32_t first = offset_of_entry(&rows->rule_at, i);
		const uint32_t last = offset_of_entry(&rows->rule_at, i + 1) - 1;

		assert_ptr_equal(op_unwind_table_find(rows, first), rule);
		assert_ptr_equal(op_unwind_table_find(rows, last), rule);
		compared += compare(cfi, &elf, first, rule) && compare(cfi, &elf, last, rule);
	}
	dwarf_cfi_end(cfi);
	assert_ptr_equal(op_unwind_table_find(rows, UINT32_MAX), rule_of_row(rows, count - 1));
	print_message("%u of %u rows\n", compared, count);
	assert_true(compared > count * 3 / 4);
	/* __libc_start_main, and the two nameless functions that call main and start a thread. */
	for (uint32_t i = 0; i < index->functions.count; i++)
		starts += !!(op_unwind_table_find(rows, (uint32_t)index->functions.items[i].offset)
		                     ->flags &
		             OP_UNWIND_RULE_START);
	assert_in_range(starts, 2, 3);
}

static void libc_for_x86_64(void **state)
{
	check_library(*state, "/lib/x86_64-linux-gnu/libc.so.6");
}

static void libc_for_i386(void **state)
{
	check_library(*state, "/usr/lib32/libc.so.6");
}

static void libc_for_arm64(void **state)
{
	const char *native = "/lib/aarch64-linux-gnu/libc.so.6";

	check_library(*state,
	              access(native, R_OK) == 0 ? native : "/usr/aarch64-linux-gnu/lib/libc.so.6");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(libc_for_x86_64),
		cmocka_unit_test(libc_for_i386),
		cmocka_unit_test(libc_for_arm64),
	};

	return cmocka_run_group_tests(tests, start_indexer, stop_indexer);
}
