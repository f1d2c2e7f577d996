/* A piece of code that V8 has compiled. */
#pragma once

#include "runtimes/v8/functions.h"

#define OP_V8_MAX_INLINE_DEPTH 64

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
	uint64_t home; /* from op_v8_home_of */

	/* Of optimised code. */
	struct op_v8_function function;
	struct op_v8_positions positions;
	uint32_t inlined_count;
	struct op_v8_inlined {
		struct op_v8_function function;
		struct op_v8_position call;
	} * inlined;
	/* Or, without positions, where it calls or is deoptimised; sorted. */
	uint32_t point_count;
	struct op_v8_point {
		uint32_t offset;
		uint32_t translation;
	} * points;
};
