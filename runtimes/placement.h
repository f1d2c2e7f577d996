/* Places an interpreter's frames among the native frames of the same sample. */
#pragma once

#include "runtimes/functions.h"

enum op_native_part {
	OP_NATIVE_OTHER,       /* an extension, a library, or the program that embeds */
	OP_NATIVE_INTERPRETER, /* other code of the interpreter's file */
	OP_NATIVE_EVALUATOR,
};

/* Which of the interpreter's native frames give way. */
enum op_replacement {
	OP_REPLACE_NONE,
	OP_REPLACE_EVALUATORS, /* where its file also holds the code of a program that embeds it */
	OP_REPLACE_INTERPRETER,
};

/* The user part of a stack, innermost first. */
struct op_native_stack {
	uint32_t count;
	bool whole;
	struct op_frame frames[OP_MAX_DEPTH + 1];
	uint8_t parts[OP_MAX_DEPTH + 1]; /* enum op_native_part */
	const uint64_t *stack_pointers;  /* of each frame; 0 where it is not known */
};

/* For an evaluator that has no symbol: its frames are those that hold the entries' addresses. */
void op_mark_evaluators(struct op_native_stack *native,
                        const struct op_interpreted_stack *interpreted);

/*
 * For an interpreter whose evaluator may call itself with no new frame. While evaluators outnumber
 * entries, one that was not called through other code than the interpreter's ceases to count.
 */
void op_discount_reentries(struct op_native_stack *native, uint32_t entry_count);

/*
 * For a native stack that is cut, in a thread or fiber that the interpreter has started. If it has
 * every entry's evaluator and only the interpreter's frames beyond, makes it whole without those.
 */
bool op_end_at_base(struct op_native_stack *native, uint32_t entry_count);

/*
 * Writes up to `max` frames of both stacks, and returns how many there are in all. The frames of
 * an entry come just inside the native frame that runs them; if that was not unwound, after the
 * last that was. Nothing follows the frames of an interpreted stack that is cut. If it may have
 * gaps, an evaluator with no entry gets an unknown frame.
 */
uint32_t op_place_frames(const struct op_native_stack *native,
                         const struct op_interpreted_stack *interpreted,
                         enum op_replacement replacement, struct op_frame *frames, uint32_t max);
