/*
 * Stacks of precise samples. PEBS and IBS report the instruction that caused the sample, but the
 * kernel captures the stack at the interrupt, which may come several functions later: the skid.
 * Never waits, allocates or makes a system call.
 */
#pragma once

#include "unwind/native.h"

/* The instruction that a precise sample reports. */
struct op_precise_leaf {
	uint64_t pc;
	struct op_frame frame;
	const struct op_index *symbols; /* of the frame's image; may be NULL */
};

/* Returns the pc at which the interrupt came, for op_unwind_from; 0 if the registers have it. */
uint64_t op_skid_start(const struct op_unwinder *unwinder, const struct op_capture *capture);

/* As op_unwind, for a precise sample of user mode, and into an empty trace. */
enum op_unwind_end op_skid_unwind(struct op_unwinder *unwinder, const struct op_capture *capture,
                                  const struct op_precise_leaf *leaf, struct op_unwind_space *space,
                                  uint32_t max_frames, struct op_stack_trace *trace);
