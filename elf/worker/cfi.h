/* Runs the call frame program of one function, and returns its rules in the order of the code. */
#pragma once

#include "elf/arch.h"
#include "elf/worker/eh_frame.h"

enum {
	OP_CFI_REMEMBERED_MAX = 16,
	OP_CFA_OPERAND_MASK = 0x3f, /* of the opcodes that hold their operand */
};

struct op_cfi_state {
	struct op_unwind_rule rule;
	/* The last register and offset given for the CFA outlast an expression for it. */
	uint64_t cfa_register;
	uint64_t cfa_offset;
};

struct op_cfi {
	const struct op_arch *machine; /* or NULL */
	bool power;
	const struct op_cie *cie;
	struct op_cursor program;
	uint32_t size;
	uint32_t at; /* in the function */
	uint32_t depth;
	uint64_t saved;     /* gains a bit for each register that is put on the stack */
	bool initial_holds; /* so the CIE's next FDE need not run its program again */
	struct op_cfi_state initial;
	struct op_cfi_state state;
	struct op_cfi_state remembered[OP_CFI_REMEMBERED_MAX];
};

/* Start from the first two members, and use it again for each function. */
void op_cfi_begin(struct op_cfi *cfi, const struct op_cie *cie, const struct op_fde *fde);

/*
 * Returns the next rule, valid until the next call, and where in the function it begins; NULL after
 * the last. After damage or an unknown instruction, the rule finds no caller.
 */
const struct op_unwind_rule *op_cfi_next(struct op_cfi *cfi, uint32_t *at);

/* Returns the rule that the state stands for. */
const struct op_unwind_rule *op_cfi_rule(struct op_cfi *cfi);
/* The register is lost if no rule can hold these. */
struct op_reg_rule op_cfi_reg_rule(enum op_reg_rule_kind kind, uint64_t reg, uint64_t offset);

/* Returns the rule at a function's first instruction. */
struct op_unwind_rule op_cfi_entry_rule(const struct op_arch *machine);
