/* The code that V8 has compiled, found from a pc. */
#pragma once

#include "runtimes/v8/functions.h"
#include "runtimes/v8/x86.h"

enum op_v8_tier {
	OP_V8_OTHER, /* a wrapper, or a function's own copy of the interpreter's entry */
	OP_V8_REGEXP,
	OP_V8_BASELINE,
	OP_V8_OPTIMISED,
};

/* All of this differs, or is at another address, for the code that takes a piece's place. */
struct op_v8_code_key {
	uint64_t object;
	uint64_t data; /* the bytecode of baseline code, or the deoptimisation data */
	uint64_t optimisation;
	uint64_t shared;
	uint32_t size;
	uint32_t kind;
};

struct op_v8_code {
	uint64_t start;
	struct op_v8_code_key key;
	uint64_t table;
	enum op_v8_tier tier;
	uint64_t checked_at;
	struct op_jit_seen seen;

	/* Of optimised code. */
	struct op_v8_function function;
	struct op_v8_positions positions;
	uint32_t inlined_count;
	struct op_v8_inlined {
		struct op_v8_function function;
		struct op_v8_position call;
	} * inlined;
};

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
/* Returns what is at the pc now, or NULL. */
const struct op_v8_site *op_v8_find_site(struct op_v8 *vm, uint64_t pc, bool exact);
