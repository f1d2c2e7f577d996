/*
 * In V8 13, Maglev's code has no table of positions. But it must be able to rebuild the
 * interpreter's frames at each call and each check, and those records name its inlined functions.
 */
#pragma once

#include "runtimes/v8/compiled.h"

struct op_v8_state_frame {
	int32_t bytecode_offset;
	uint32_t shared;   /* an index among the literals */
	uint32_t bytecode; /* and among the protected literals */
};

/* Returns the frames of the translation at `start`, outermost first; or 0 if it makes no sense. */
uint32_t op_v8_decode_translation(struct op_cursor translations, uint32_t start,
                                  struct op_v8_state_frame frames[OP_V8_MAX_INLINE_DEPTH]);

/* Reads the places where the code can be deoptimised. It has none if they cannot be read. */
void op_v8_read_points(struct op_v8 *vm, struct op_v8_code *code);
/* Returns the frames at the point that the code reaches next, innermost first; or 0. */
uint32_t op_v8_frames_at_point(struct op_v8 *vm, const struct op_v8_code *code, uint64_t pc,
                               bool exact, struct op_jit_frame frames[OP_V8_MAX_INLINE_DEPTH]);
