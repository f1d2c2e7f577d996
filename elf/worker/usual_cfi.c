#include "elf/worker/usual_cfi.h"

#include <dwarf.h>

/*
 * A state has the CFA's offset in its low half. Above is a byte for the CFA's register, plus one,
 * and for each tracked register its factored offset, plus one, or 0 while it has the CIE's rule.
 */
enum {
	CFA_REGISTER_SHIFT = 32,
	RA_SHIFT = 40,
	FP_SHIFT = 48,
	SPARE_SHIFT = 56,
};

#define BYTE_AT(shift) (UINT64_C(0xff) << (shift))
#define IN_EVERY_BYTE UINT64_C(0x0101010101010101)

static uint64_t replace(uint64_t state, uint64_t mask, uint64_t bits)
{
	return (state & ~mask) | (bits & mask);
}

static uint64_t byte_of_register(const struct op_cfi *cfi, uint64_t reg)
{
	const uint64_t other = (reg == cfi->machine->fp) * BYTE_AT(FP_SHIFT) |
	                       (reg == cfi->machine->spare) * BYTE_AT(SPARE_SHIFT);

	return reg == cfi->cie->ra_column ? BYTE_AT(RA_SHIFT) : other;
}

/* Reads a LEB128 number, and fails the cursor unless it is below `limit`. */
static inline uint64_t read_below(struct op_cursor *program, uint64_t limit)
{
	uint64_t number = op_cursor_u8(program);

	for (unsigned shift = 7; number >> shift && shift < 35; shift += 7)
		number = (number ^ UINT64_C(1) << shift) | (uint64_t)op_cursor_u8(program) << shift;
	if (number >= limit)
		op_cursor_take(program, UINT64_MAX);
	return number;
}

static inline uint64_t with_cfa_offset(uint64_t state, struct op_cursor *program)
{
	return replace(state, UINT32_MAX, read_below(program, INT32_MAX));
}

static inline uint64_t with_cfa_register(uint64_t state, struct op_cursor *program)
{
	return replace(state, BYTE_AT(CFA_REGISTER_SHIFT),
	               (read_below(program, OP_REGISTERS) + 1) << CFA_REGISTER_SHIFT);
}

static inline uint64_t take_state(uint64_t *remembered)
{
	const uint64_t state = *remembered;

	*remembered = 0;
	return state;
}

static bool starts_as_usual(const struct op_cfi *cfi)
{
	return cfi->machine && cfi->initial_holds && !cfi->initial.rule.flags &&
	       cfi->initial.rule.cfa.kind == OP_REG_RULE_REGISTER && !cfi->initial.rule.cfa_bias &&
	       cfi->initial.rule.cfa.reg == cfi->initial.cfa_register &&
	       (uint32_t)cfi->initial.rule.cfa.offset == cfi->initial.cfa_offset;
}

size_t op_usual_cfi_run(const struct op_cfi *cfi, struct op_usual_row rows[OP_USUAL_ROWS_MAX])
{
	struct op_cursor program = cfi->program;
	uint64_t state = cfi->initial.cfa_offset | (cfi->initial.cfa_register + 1)
	                                                   << CFA_REGISTER_SHIFT;
	uint64_t remembered = 0;
	uint32_t at = 0;
	size_t count = 0;

	if (!starts_as_usual(cfi))
		return 0;
	while (program.left) {
		const uint8_t opcode = op_cursor_u8(&program);
		const uint8_t operand = opcode & OP_CFA_OPERAND_MASK;
		uint64_t advance = 0;

		if (opcode - operand == DW_CFA_advance_loc)
			advance = operand;
		else if (opcode == DW_CFA_def_cfa_offset)
			state = with_cfa_offset(state, &program);
		else if (opcode - operand == DW_CFA_offset)
			state = replace(state, byte_of_register(cfi, operand),
			                (read_below(&program, UINT8_MAX) + 1) * IN_EVERY_BYTE);
		else if (opcode - operand == DW_CFA_restore)
			state &= ~byte_of_register(cfi, operand);
		else if (opcode == DW_CFA_advance_loc1)
			advance = op_cursor_u8(&program);
		else if (opcode == DW_CFA_advance_loc2)
			advance = op_cursor_u16(&program);
		else if (opcode == DW_CFA_remember_state && !remembered)
			remembered = state;
		else if (opcode == DW_CFA_restore_state && remembered)
			state = take_state(&remembered);
		else if (opcode == DW_CFA_def_cfa_register)
			state = with_cfa_register(state, &program);
		else if (opcode == DW_CFA_def_cfa)
			state = with_cfa_offset(with_cfa_register(state, &program), &program);
		else if (opcode == DW_CFA_GNU_args_size)
			read_below(&program, INT32_MAX);
		else if (opcode != DW_CFA_nop && opcode != DW_CFA_AARCH64_negate_ra_state)
			return 0;
		advance *= (uint32_t)cfi->cie->code_factor;
		if (!advance)
			continue;
		if (advance >= cfi->size - at || count + 1 == OP_USUAL_ROWS_MAX)
			return 0;
		rows[count++] = (struct op_usual_row){ state, at };
		at += (uint32_t)advance;
	}
	rows[count++] = (struct op_usual_row){ state, at };
	return program.failed ? 0 : count;
}

static void set_saved(const struct op_cfi *cfi, struct op_reg_rule *rule, uint8_t byte)
{
	if (byte)
		*rule = op_cfi_reg_rule(OP_REG_RULE_AT_CFA, 0,
		                        (byte - 1U) * (uint64_t)cfi->cie->data_factor);
}

const struct op_unwind_rule *op_usual_cfi_rule(struct op_cfi *cfi, uint64_t state)
{
	struct op_unwind_rule *rule = &cfi->state.rule;

	*rule = cfi->initial.rule;
	rule->cfa = op_cfi_reg_rule(OP_REG_RULE_REGISTER,
	                            (uint8_t)(state >> CFA_REGISTER_SHIFT) - 1U, (uint32_t)state);
	set_saved(cfi, &rule->ra, (uint8_t)(state >> RA_SHIFT));
	set_saved(cfi, &rule->fp, (uint8_t)(state >> FP_SHIFT));
	set_saved(cfi, &rule->spare, (uint8_t)(state >> SPARE_SHIFT));
	return op_cfi_rule(cfi);
}
