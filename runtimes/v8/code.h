/* Finds the compiled code at a pc, and its frames there. */
#pragma once

#include "runtimes/v8/compiled.h"
#include "runtimes/v8/x86.h"

/* A pc in some code. */
struct op_v8_site {
	struct op_v8_code *code;
	struct op_v8_shape shape; /* if it was interrupted there */
	bool follows_call;
	int32_t bytecode_offset; /* in baseline code; -1 if it is unknown */
	uint32_t count;
	struct op_jit_frame frames[]; /* of optimised code, innermost first */
};

/* Returns what was last found at a pc, or NULL. `exact` is false for a return address. */
const struct op_v8_site *op_v8_known_site(struct op_v8 *vm, uint64_t pc, bool exact);
/* Whether the code is still there. It is read once in a batch. */
bool op_v8_code_is_live(struct op_v8 *vm, struct op_v8_code *code);
/* Returns the code that is at an address now, if it has been found near there before; or NULL. */
struct op_v8_code *op_v8_known_code(struct op_v8 *vm, uint64_t address);
/* Returns what is at the pc now, or NULL. */
const struct op_v8_site *op_v8_find_site(struct op_v8 *vm, uint64_t pc, bool exact);
