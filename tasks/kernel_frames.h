/* The kernel's part of a sample's stack. */
#pragma once

#include "tasks/internal.h"

/*
 * Appends the leaf and its callers. Returns false if there are more than `max`. Sets `waiting` if
 * the kernel's symbols are needed, and on their way.
 */
bool op_add_kernel_frames(struct op_tasks *tasks, const struct op_sample *sample, uint32_t max,
                          struct op_stack_trace *trace, bool *waiting);
