/*
 * An interpreted frame's method is on the stack, not in its pc. So the samples of a JIT runtime get
 * registers and a stack even in a run that takes none. Private to this folder.
 */
#pragma once

#include "tasks/walk.h"

/* Has them added to the samples of a process with a JIT runtime, as far as they are needed. */
void op_jit_stacks_request(struct op_tasks *tasks, struct op_process *process);
/* Sets `position`, with its `regs`, to the sample's pc and whatever registers go with it. */
void op_jit_leaf_position(const struct op_sample *sample, struct op_unwind_position *position);
