/*
 * All of V8's frames are linked by rbp, but much of its code runs before it has a frame, after it,
 * or without one. The instructions ahead tell which: they will either drop a frame or make one.
 */
#pragma once

#include "runtimes/jit/worker/memory.h"

enum op_v8_return {
	OP_V8_IN_FRAME, /* rbp points at this code's own frame */
	OP_V8_IN_SLOT,  /* the return address is `at` words above rsp */
	OP_V8_IN_REGISTER,
	OP_V8_NOT_FOUND,
};

struct op_v8_shape {
	enum op_v8_return where;
	uint32_t at;
};

/*
 * For an interrupted pc in the code from `start` to `end`. Compiled JavaScript has no frame only
 * in its first and last few instructions.
 */
struct op_v8_shape op_v8_shape_at(struct op_memory *memory, uint64_t start, uint64_t end,
                                  uint64_t pc, bool is_builtin);

/*
 * Follows the code from `pc`, taking no conditional branch, and offers `find` the target of each
 * branch and the end of each call. Returns the first thing that it finds, or NULL.
 */
const void *op_v8_follow(struct op_memory *memory, uint64_t start, uint64_t end, uint64_t pc,
                         const void *(*find)(const void *context, uint64_t address),
                         const void *context);

/* Whether a call ends at this address. */
bool op_v8_follows_call(struct op_memory *memory, uint64_t address);
/* Whether V8 has pointed a return address at the call of its deoptimiser. */
bool op_v8_is_deopt_exit(struct op_memory *memory, uint64_t address);
