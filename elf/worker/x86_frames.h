/*
 * Unwind rules for x86-64 code that has none, derived from what its instructions do to the stack.
 */
#pragma once

#include "elf/index_format.h"
#include "elf/worker/x86_listing.h"

/* A frame before an instruction. Distances are in bytes below the CFA; 0 is unknown. */
struct op_x86_frame {
	int32_t depth;      /* of the stack pointer: 8 at a function's entry */
	int32_t copy_depth; /* of what `copy` holds */
	int16_t saved[2];   /* of the caller's rbp and rbx; or they are still in place */
	uint8_t copy;       /* a register that points into the frame */
	bool after_syscall; /* which may have started a thread */
	bool root;
};

struct op_x86_fact {
	struct op_x86_frame frame;
	int32_t needed; /* the depth with which the code from here returns properly, or 0 */
	uint32_t owner; /* 1 + the step from which it was reached; 0 if `frame` is not known */
	/* Of an entry whose code leads to no other function: the offsets that it spans; or 0. */
	uint32_t first;
	uint32_t end;
};

/* Start from { 0 }. */
struct op_x86_frames {
	struct op_x86_listing listing;
	struct op_x86_fact *facts; /* one for each step */
};

/* Call it once the listing is made. Returns false when out of memory. */
bool op_x86_frames_derive(struct op_x86_frames *frames);
void op_x86_frames_free(struct op_x86_frames *frames);

/* Where the frame is not known, the rule finds no caller. */
struct op_unwind_rule op_x86_frames_rule(const struct op_x86_frames *frames, size_t index);
