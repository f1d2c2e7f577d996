/* JavaScript functions: their names, scripts and bytecode. */
#pragma once

#include "runtimes/v8/heap.h"
#include "runtimes/v8/positions.h"

/* It stays valid, wherever the collector moves what it was read from. */
struct op_v8_function {
	uint32_t id; /* the same for the same name and file */
	const struct op_v8_script *script;
};

/* A BytecodeArray, while one function owns it. */
struct op_v8_bytecode {
	struct op_v8_function function;
	uint64_t shared;
	uint64_t checked_at;
	struct op_jit_seen seen;
	uint64_t home; /* from op_v8_home_of */
	uint32_t length;
	struct op_v8_positions positions;
	uint64_t closure; /* of the last frame that had it, in the batch of `checked_at` */
};

/* Returns the id of a name with no file, such as a builtin's; or 0. */
uint32_t op_v8_label(struct op_v8 *vm, const char *name);

/* For a SharedFunctionInfo as it is now. The id is 0 if it is none, or cannot be read. */
struct op_v8_function op_v8_function(struct op_v8 *vm, uint64_t shared);
/* Returns a frame with the line of a position in the function's script. */
struct op_jit_frame op_v8_frame(struct op_v8_function function, int32_t source);

/* The same for a SharedFunctionInfo and an offset in its bytecode. It may be an unknown frame. */
struct op_jit_frame op_v8_frame_at_bytecode(struct op_v8 *vm, uint64_t shared, uint64_t array,
                                            int32_t offset);

/* Whether a frame ran this function. If that is not proven, its JSFunction has to agree in time. */
bool op_v8_is_vouched(struct op_v8 *vm, uint64_t closure, struct op_v8_function function,
                      enum op_jit_trust trust, const struct op_jit_question *question);

/* Returns what a sample's frame was running, or NULL if that cannot be told any more. */
struct op_v8_bytecode *op_v8_bytecode(struct op_v8 *vm, uint64_t array, uint64_t closure,
                                      const struct op_jit_question *question);
