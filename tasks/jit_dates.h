/*
 * Dates the frames of anonymous code, so that a reused address keeps its old name for old samples.
 */
#pragma once

#include "tasks/walk.h"

/* May make the walk wait until the process's perf map has been read up to the sample's time. */
void op_date_jit_frames(struct walk *walk, struct op_stack_trace *trace);
/* Takes note of a new executable mapping, which may be the marker of a jitdump file. */
void op_look_for_jitdump(struct op_tasks *tasks, struct op_process *process,
                         const struct op_mapping *code);
