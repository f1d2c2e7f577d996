/* The fast path for call frame programs gives the rows of the whole interpreter, or none. */
#include "elf/worker/usual_cfi.h"

#include <dwarf.h>

#include "tests/unit/unit.h"

/* Mostly usual instructions, with operands of one byte or two, and now and then any byte. */
static void make_program(uint8_t *program, size_t size, uint64_t *seed)
{
	static const uint8_t choices[][3] = {
		{ DW_CFA_advance_loc + 1, DW_CFA_nop, DW_CFA_advance_loc + 9 },
		{ DW_CFA_advance_loc + 4, DW_CFA_def_cfa_offset, 16 },
		{ DW_CFA_def_cfa_offset, 0x90, 3 },
		{ DW_CFA_offset + 6, 2, DW_CFA_advance_loc },
		{ DW_CFA_offset + 3, 0xfe, 1 },
		{ DW_CFA_offset + 16, 3, DW_CFA_restore + 6 },
		{ DW_CFA_offset + 12, 4, DW_CFA_restore + 16 },
		{ DW_CFA_def_cfa_register, 6, DW_CFA_advance_loc + 2 },
		{ DW_CFA_def_cfa, 7, 8 },
		{ DW_CFA_remember_state, DW_CFA_advance_loc1, 70 },
		{ DW_CFA_restore_state, DW_CFA_GNU_args_size, 8 },
		{ DW_CFA_advance_loc2, 1, 1 },
	};

	for (size_t at = 0; at < size; at += 3)
		memcpy(program + at, choices[random_next(seed) % ARRAY_SIZE(choices)],
		       MIN(size - at, 3));
	if (size && random_next(seed) % 2)
		program[random_next(seed) % size] = (uint8_t)random_next(seed);
}

static void both_interpreters_agree(void **state UNUSED)
{
	static const uint8_t initial[] = { DW_CFA_def_cfa, 7, 8, DW_CFA_offset + 16, 1 };
	const struct op_cie cie = { op_cursor_over(initial, sizeof(initial)), 1, -8, 16 };
	struct op_cfi whole = { op_arch_find(EM_X86_64) };
	struct op_cfi fast = whole;
	uint64_t seed = 0;
	size_t compared = 0;

	for (int round = 0; round < 50000; round++) {
		uint8_t program[30];
		const struct op_fde fde = { 0, program,
			                    (uint32_t)(random_next(&seed) % sizeof(program)), 600 };
		struct op_usual_row rows[OP_USUAL_ROWS_MAX];
		uint32_t at;

		make_program(program, fde.program_size, &seed);
		op_cfi_begin(&whole, &cie, &fde);
		op_cfi_begin(&fast, &cie, &fde);
		const size_t count = op_usual_cfi_run(&fast, rows);

		for (size_t i = 0; i < count; i++, compared++) {
			const struct op_unwind_rule *rule = op_cfi_next(&whole, &at);

			assert_non_null(rule);
			assert_int_equal(rows[i].at, at);
			assert_memory_equal(op_usual_cfi_rule(&fast, rows[i].state), rule,
			                    sizeof(*rule));
		}
		assert_true(!count || !op_cfi_next(&whole, &at));
	}
	assert_true(compared > 10000);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(both_interpreters_agree) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
