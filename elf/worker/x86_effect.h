/* What an x86-64 instruction does to the stack and to control flow. Registers are DWARF's. */
#pragma once

#include "base/util.h"

enum {
	OP_X86_RBX = 3,
	OP_X86_RBP = 6,
	OP_X86_RSP = 7,
	OP_X86_NO_REGISTER = 16,
};

enum __attribute__((packed)) op_x86_action {
	OP_X86_OTHER,
	OP_X86_PADDING, /* a nop, or what linkers put between functions */
	OP_X86_LANDING, /* endbr64 */
	OP_X86_SYSCALL,
	OP_X86_PUSH, /* `reg`, which may be none */
	OP_X86_POP,
	OP_X86_LEAVE,
	OP_X86_MOVE,     /* `reg` becomes `base` + `value` */
	OP_X86_STORE,    /* `reg` goes to memory at `base` + `value` */
	OP_X86_ZERO,     /* `reg` */
	OP_X86_CONSTANT, /* `value` may be an address */
	OP_X86_INDIRECT_CALL,
	/* These four have an address as `value`, counted from the instruction's end. */
	OP_X86_ADDRESS,
	OP_X86_CALL,
	OP_X86_BRANCH,
	OP_X86_JUMP,
	/* From OP_X86_JUMP on, control does not reach the next instruction. */
	OP_X86_INDIRECT_JUMP,
	OP_X86_RETURN, /* or a jump through the GOT, which leaves the function too */
	OP_X86_TRAP,   /* or bytes that are no instruction */
};

struct op_x86_effect {
	int32_t value;
	uint16_t written; /* a bit for each register that changes in a way `action` does not tell */
	enum op_x86_action action;
	uint8_t length;
	uint8_t reg;
	uint8_t base;
};
