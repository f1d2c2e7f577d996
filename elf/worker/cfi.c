#include "elf/worker/cfi.h"

#include <dwarf.h>

enum {
	OPCODE_MASK = 0xc0,
	CFA_NEGATE_RA_STATE_WITH_PC = 0x2c, /* arm64 */
};

static const struct op_reg_rule lost = { .kind = OP_REG_RULE_LOST };

struct op_reg_rule op_cfi_reg_rule(enum op_reg_rule_kind kind, uint64_t reg, uint64_t offset)
{
	if (reg >= OP_REGISTERS || (int64_t)offset != (int32_t)offset)
		return lost;
	return (struct op_reg_rule){ (int32_t)offset, (uint16_t)kind, (uint16_t)reg };
}

struct op_unwind_rule op_cfi_entry_rule(const struct op_arch *machine)
{
	const uint64_t pushed = machine->link_register ? 0 : machine->word;

	return (struct op_unwind_rule){
		.cfa = op_cfi_reg_rule(OP_REG_RULE_REGISTER, machine->sp, pushed),
		.ra = pushed ? op_cfi_reg_rule(OP_REG_RULE_AT_CFA, 0, -pushed)
		             : op_cfi_reg_rule(OP_REG_RULE_REGISTER, OP_ARM64_LR, 0),
		.fp = op_cfi_reg_rule(OP_REG_RULE_REGISTER, machine->fp, 0),
		.spare = op_cfi_reg_rule(OP_REG_RULE_REGISTER, machine->spare, 0),
	};
}

/* Returns NULL for a register that the unwinder does not track. */
static struct op_reg_rule *reg_rule_of(const struct op_cfi *cfi, struct op_unwind_rule *rule,
                                       uint64_t reg)
{
	if (reg == cfi->cie->ra_column)
		return &rule->ra;
	if (cfi->machine && reg == cfi->machine->fp)
		return &rule->fp;
	return cfi->machine && reg == cfi->machine->spare ? &rule->spare : NULL;
}

static void set_reg_rule(struct op_cfi *cfi, uint64_t reg, struct op_reg_rule reg_rule)
{
	struct op_reg_rule *target = reg_rule_of(cfi, &cfi->state.rule, reg);

	if (target)
		*target = reg_rule;
	if (reg_rule.kind == OP_REG_RULE_AT_CFA && reg < OP_REGISTERS)
		cfi->saved |= UINT64_C(1) << reg;
	if (reg == cfi->cie->ra_column)
		cfi->state.rule.flags = 0;
}

static void restore_reg_rule(struct op_cfi *cfi, uint64_t reg)
{
	const struct op_reg_rule *initial = reg_rule_of(cfi, &cfi->initial.rule, reg);

	if (initial)
		set_reg_rule(cfi, reg, *initial);
}

static void set_cfa(struct op_cfi *cfi, uint64_t reg, uint64_t offset)
{
	cfi->state.cfa_register = reg;
	cfi->state.cfa_offset = offset;
	cfi->state.rule.cfa = op_cfi_reg_rule(OP_REG_RULE_REGISTER, reg, offset);
	cfi->state.rule.cfa_bias = 0;
}

/* Reads the "register + offset" with which every supported DWARF expression begins. */
static struct op_reg_rule read_base(struct op_cursor *expression, enum op_reg_rule_kind kind)
{
	const uint64_t reg = (uint64_t)op_cursor_u8(expression) - DW_OP_breg0;
	const uint64_t offset = op_cursor_leb(expression, true);

	return reg <= DW_OP_breg31 - DW_OP_breg0 && !expression->failed
	               ? op_cfi_reg_rule(kind, reg, offset)
	               : lost;
}

/* Linkers describe all of a PLT by: sp + offset + (((pc & 15) >= N) << 3). */
static bool read_plt_threshold(struct op_cursor rest, uint16_t *threshold)
{
	static const uint8_t before[] = { DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and };
	static const uint8_t after[] = { DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus };
	const uint8_t *head = op_cursor_take(&rest, sizeof(before));

	*threshold = (uint16_t)(op_cursor_u8(&rest) - DW_OP_lit0);
	return head && memcmp(head, before, sizeof(before)) == 0 && *threshold < 16 &&
	       rest.left == sizeof(after) && memcmp(rest.at, after, sizeof(after)) == 0;
}

/*
 * Supports two CFA expressions: the PLT's, and that of code which realigns its stack and keeps the
 * old stack pointer in memory.
 */
static void set_cfa_expression(struct op_unwind_rule *rule, struct op_cursor expression)
{
	struct op_reg_rule reg_rule = read_base(&expression, OP_REG_RULE_REGISTER);
	uint64_t bias = 0;
	uint16_t threshold;

	rule->cfa = lost;
	rule->cfa_bias = 0;
	if (reg_rule.kind == OP_REG_RULE_LOST)
		return;
	if (read_plt_threshold(expression, &threshold)) {
		rule->cfa = (struct op_reg_rule){ reg_rule.offset, OP_REG_RULE_PLT, threshold };
		return;
	}
	if (expression.left) {
		if (op_cursor_u8(&expression) != DW_OP_deref)
			return;
		reg_rule.kind = OP_REG_RULE_AT_REGISTER;
	}
	if (expression.left) {
		if (op_cursor_u8(&expression) != DW_OP_plus_uconst)
			return;
		bias = op_cursor_leb(&expression, false);
	}
	if (!expression.left && !expression.failed && bias <= INT32_MAX) {
		rule->cfa = reg_rule;
		rule->cfa_bias = (int32_t)bias;
	}
}

static uint64_t read_number(struct op_cfi *cfi)
{
	return op_cursor_leb(&cfi->program, false);
}

static uint64_t read_factored(struct op_cfi *cfi, bool is_signed)
{
	return op_cursor_leb(&cfi->program, is_signed) * (uint64_t)cfi->cie->data_factor;
}

static struct op_cursor read_block(struct op_cfi *cfi)
{
	return op_cursor_split(&cfi->program, read_number(cfi));
}

static struct op_reg_rule read_expression(struct op_cfi *cfi, enum op_reg_rule_kind kind)
{
	struct op_cursor expression = read_block(cfi);
	const struct op_reg_rule reg_rule = read_base(&expression, kind);

	return expression.left ? lost : reg_rule;
}

static void give_up(struct op_cfi *cfi)
{
	op_cursor_take(&cfi->program, UINT64_MAX);
}

/* Runs an instruction whose first operand is a register. */
static void run_on_register(struct op_cfi *cfi, uint8_t opcode, uint64_t reg)
{
	switch (opcode) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		set_reg_rule(
			cfi, reg,
			op_cfi_reg_rule(OP_REG_RULE_AT_CFA, 0,
		                        read_factored(cfi, opcode == DW_CFA_offset_extended_sf)));
		break;
	case DW_CFA_GNU_negative_offset_extended:
		set_reg_rule(cfi, reg,
		             op_cfi_reg_rule(OP_REG_RULE_AT_CFA, 0, -read_factored(cfi, false)));
		break;
	case DW_CFA_restore_extended:
		restore_reg_rule(cfi, reg);
		break;
	case DW_CFA_undefined:
		set_reg_rule(cfi, reg, lost);
		if (reg == cfi->cie->ra_column)
			cfi->state.rule.flags = OP_UNWIND_RULE_ROOT;
		break;
	case DW_CFA_same_value:
		set_reg_rule(cfi, reg, op_cfi_reg_rule(OP_REG_RULE_REGISTER, reg, 0));
		break;
	case DW_CFA_register:
		set_reg_rule(cfi, reg, op_cfi_reg_rule(OP_REG_RULE_REGISTER, read_number(cfi), 0));
		break;
	case DW_CFA_expression:
		set_reg_rule(cfi, reg, read_expression(cfi, OP_REG_RULE_AT_REGISTER));
		break;
	case DW_CFA_val_expression:
		set_reg_rule(cfi, reg, read_expression(cfi, OP_REG_RULE_REGISTER));
		break;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		read_number(cfi);
		set_reg_rule(cfi, reg, lost);
		break;
	case DW_CFA_def_cfa:
		set_cfa(cfi, reg, read_number(cfi));
		break;
	case DW_CFA_def_cfa_sf:
		set_cfa(cfi, reg, read_factored(cfi, true));
		break;
	case DW_CFA_def_cfa_register:
		set_cfa(cfi, reg, cfi->state.cfa_offset);
		break;
	default:
		give_up(cfi);
	}
}

/* Runs one instruction. Returns how far it advances, in code alignment units. */
static uint32_t run(struct op_cfi *cfi)
{
	const uint8_t opcode = op_cursor_u8(&cfi->program);

	switch (opcode & OPCODE_MASK ? opcode & OPCODE_MASK : opcode) {
	case DW_CFA_advance_loc:
		return opcode & OP_CFA_OPERAND_MASK;
	case DW_CFA_advance_loc1:
		return op_cursor_u8(&cfi->program);
	case DW_CFA_advance_loc2:
		return op_cursor_u16(&cfi->program);
	case DW_CFA_advance_loc4:
		return op_cursor_u32(&cfi->program);
	case DW_CFA_offset:
		run_on_register(cfi, DW_CFA_offset_extended, opcode & OP_CFA_OPERAND_MASK);
		break;
	case DW_CFA_restore:
		restore_reg_rule(cfi, opcode & OP_CFA_OPERAND_MASK);
		break;
	case DW_CFA_def_cfa_offset:
		set_cfa(cfi, cfi->state.cfa_register, read_number(cfi));
		break;
	case DW_CFA_def_cfa_offset_sf:
		set_cfa(cfi, cfi->state.cfa_register, read_factored(cfi, true));
		break;
	case DW_CFA_def_cfa_expression:
		set_cfa_expression(&cfi->state.rule, read_block(cfi));
		break;
	case DW_CFA_remember_state:
		if (cfi->depth < OP_CFI_REMEMBERED_MAX)
			cfi->remembered[cfi->depth++] = cfi->state;
		else
			give_up(cfi);
		break;
	case DW_CFA_restore_state:
		if (cfi->depth)
			cfi->state = cfi->remembered[--cfi->depth];
		else
			give_up(cfi);
		break;
	case DW_CFA_GNU_args_size:
		read_number(cfi);
		break;
	/* Whether a return address is signed does not matter: the unwinder strips them all. */
	case DW_CFA_AARCH64_negate_ra_state:
	case CFA_NEGATE_RA_STATE_WITH_PC:
	case DW_CFA_nop:
		break;
	default:
		run_on_register(cfi, opcode, read_number(cfi));
	}
	return 0;
}

static bool same_reg_rule(struct op_reg_rule reg_rule, enum op_reg_rule_kind kind, uint16_t reg,
                          int64_t offset)
{
	return reg_rule.kind == kind && reg_rule.reg == reg && reg_rule.offset == offset;
}

/* Whether the frame pointer points to the caller's, with the return address above it. */
static bool is_framed(const struct op_arch *machine, const struct op_unwind_rule *rule)
{
	if (same_reg_rule(rule->fp, OP_REG_RULE_AT_REGISTER, machine->fp, 0))
		return true;
	if (rule->fp.kind != OP_REG_RULE_AT_CFA ||
	    !same_reg_rule(rule->ra, OP_REG_RULE_AT_CFA, 0,
	                   (int64_t)rule->fp.offset + machine->word))
		return false;
	/*
	 * arm64's compilers go on describing the frame by sp, and save this pair only as a frame
	 * record.
	 */
	return machine->link_register || same_reg_rule(rule->cfa, OP_REG_RULE_REGISTER, machine->fp,
	                                               -(int64_t)rule->fp.offset);
}

/*
 * glibc's longjmp and setcontext end by calling their buffer the frame, with the registers of the
 * place that they go to. A real frame saves nothing at or above its address. On arm64, longjmp
 * leaves it at x0 once those are loaded.
 */
static bool is_jump_buffer(const struct op_arch *machine, const struct op_unwind_rule *rule)
{
	if (rule->cfa.kind != OP_REG_RULE_REGISTER || rule->cfa.offset ||
	    !((uint64_t)machine->scratch >> rule->cfa.reg & 1))
		return false;
	return (rule->spare.kind == OP_REG_RULE_AT_CFA && rule->spare.offset >= 0) ||
	       (machine->link_register && rule->cfa.reg == 0);
}

/* The rule for an architecture with no unwinder, whose code is taken to keep frame pointers. */
static const struct op_unwind_rule *chain_rule(const struct op_cfi *cfi)
{
	static const struct op_unwind_rule plain = { .flags = OP_UNWIND_RULE_GUESS |
		                                              OP_UNWIND_RULE_FRAMED };
	static const struct op_unwind_rule saved = { .flags = OP_UNWIND_RULE_GUESS |
		                                              OP_UNWIND_RULE_FRAMED |
		                                              OP_UNWIND_RULE_STALE_FIRST };
	static const struct op_unwind_rule unsaved = { .flags = OP_UNWIND_RULE_GUESS |
		                                                OP_UNWIND_RULE_FRAMED |
		                                                OP_UNWIND_RULE_STALE_SECOND };

	if (!cfi->power || !cfi->state.cfa_offset)
		return &plain;
	return cfi->state.rule.ra.kind == OP_REG_RULE_AT_CFA ? &saved : &unsaved;
}

const struct op_unwind_rule *op_cfi_rule(struct op_cfi *cfi)
{
	static const struct op_unwind_rule nowhere = { 0 };
	static const struct op_unwind_rule root = { .flags = OP_UNWIND_RULE_ROOT };
	static const struct op_unwind_rule landing = { .flags = OP_UNWIND_RULE_LANDING };

	struct op_unwind_rule *rule = &cfi->state.rule;

	if (cfi->program.failed)
		return &nowhere;
	if (rule->flags & OP_UNWIND_RULE_ROOT)
		return &root;
	if (!cfi->machine)
		return chain_rule(cfi);
	if (is_jump_buffer(cfi->machine, rule))
		return &landing;
	rule->flags = is_framed(cfi->machine, rule) ? OP_UNWIND_RULE_FRAMED : 0;
	return rule;
}

static void run_cie_program(struct op_cfi *cfi, const struct op_cie *cie)
{
	cfi->cie = cie;
	cfi->depth = 0;
	cfi->state = (struct op_cfi_state){ .cfa_register = OP_REGISTERS };
	if (cfi->machine)
		cfi->state.rule = op_cfi_entry_rule(cfi->machine);
	cfi->state.rule.cfa = lost;
	cfi->initial = cfi->state;
	cfi->program = cie->program;
	/*
	 * A CIE's program may run once for every FDE, so a long one would make the time quadratic.
	 */
	if (cfi->program.left > KIB)
		give_up(cfi);
	while (cfi->program.left)
		run(cfi);
	cfi->initial = cfi->state;
	cfi->initial_holds = !cfi->program.failed && !cfi->depth;
}

void op_cfi_begin(struct op_cfi *cfi, const struct op_cie *cie, const struct op_fde *fde)
{
	if (cfi->cie == cie && cfi->initial_holds) {
		cfi->depth = 0;
		cfi->state = cfi->initial;
	} else {
		run_cie_program(cfi, cie);
	}
	cfi->size = fde->size;
	cfi->at = 0;
	if (cfi->initial_holds || !cfi->program.failed)
		cfi->program = op_cursor_over(fde->program, fde->program_size);
}

const struct op_unwind_rule *op_cfi_next(struct op_cfi *cfi, uint32_t *at)
{
	uint64_t advance = 0;

	if (cfi->at >= cfi->size)
		return NULL;
	while (cfi->program.left && !advance)
		advance = (uint64_t)run(cfi) * (uint32_t)cfi->cie->code_factor;
	*at = cfi->at;

	cfi->at =
		advance && advance < cfi->size - cfi->at ? cfi->at + (uint32_t)advance : cfi->size;
	return op_cfi_rule(cfi);
}
