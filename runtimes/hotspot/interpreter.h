/* How far the template interpreter has got with building or leaving a frame. */
#pragma once

#include "runtimes/hotspot/vm.h"

enum op_interpreter_stage {
	OP_INTERPRETER_BODY,     /* rbp is the frame's */
	OP_INTERPRETER_BUILDING, /* so it may be, while the slots are being pushed */
	/* In these the method is in rbx, the caller's sp in r13, and rbp is the caller's. */
	OP_INTERPRETER_CALLED,    /* the return address is on top of the stack */
	OP_INTERPRETER_POPPED,    /* it is in rax */
	OP_INTERPRETER_PUSHED_FP, /* it is under rbp */
	OP_INTERPRETER_INTRINSIC, /* it is on top, and there will be no frame */
	OP_INTERPRETER_LEFT,      /* the frame has gone */
};

struct op_interpreter_position {
	enum op_interpreter_stage stage;
	/* With OP_INTERPRETER_LEFT: DWARF registers. rsp stands for the top of the stack. */
	uint8_t return_in;
	uint8_t sp_in;
};

enum op_x86_register {
	OP_RAX = 0,
	OP_RBX = 3,
	OP_RDI = 5,
	OP_RBP = 6,
	OP_RSP = 7,
	OP_R11 = 11,
	OP_R13 = 13,
};

/* Reads the interpreter's code, unless it has been. Returns false if that fails. */
bool op_interpreter_load(struct op_hotspot *vm);

static inline bool op_interpreter_has(const struct op_interpreter *interpreter, uint64_t pc)
{
	return pc - interpreter->start < interpreter->size;
}

/* `pc` is in the interpreter. */
struct op_interpreter_position op_interpreter_locate(const struct op_interpreter *interpreter,
                                                     uint64_t pc, bool exact);
