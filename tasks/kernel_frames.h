/* The kernel's part of a sample's stack. */
#pragma once

#include "tasks/walk.h"

/*
 * Appends the leaf and its callers. Returns false if there are more than `max`. Sets `waiting` if
 * the kernel's symbols are needed, and on their way.
 */
bool op_add_kernel_frames(struct op_tasks *tasks, const struct op_sample *sample, uint32_t max,
                          struct op_stack_trace *trace, bool *waiting);
/* Dates the frames of modules. May make the walk wait until their list has been read again. */
void op_date_kernel_frames(struct walk *walk, struct op_stack_trace *trace);
