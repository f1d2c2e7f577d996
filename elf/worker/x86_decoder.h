/*
 * Decodes x86 instructions, with Zydis. The library is loaded at run time, since it is optional.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "elf/worker/x86_effect.h"

/* Where control goes after an instruction. A call counts as OP_FLOW_NEXT. */
enum op_flow {
	OP_FLOW_NEXT,
	OP_FLOW_BRANCH, /* to the next instruction or to the target */
	OP_FLOW_JUMP,
	OP_FLOW_INDIRECT_JUMP,
	OP_FLOW_RETURN,
};

struct op_instruction {
	uint8_t length;
	enum op_flow flow;
	int64_t displacement; /* of a direct call's, branch's or jump's target, from its end */
};

/* Call it before the worker enters its sandbox, in which no library can be loaded. */
void op_x86_decoder_load(void);

/* Returns 0, -EILSEQ if `code` starts with no valid instruction, or -ENOSYS without Zydis. */
int op_x86_decode(struct op_cursor code, bool is_64_bit, struct op_instruction *instruction);
/* For 64-bit code that is not empty. Returns false without Zydis. */
bool op_x86_decode_effect(struct op_cursor code, struct op_x86_effect *effect);
