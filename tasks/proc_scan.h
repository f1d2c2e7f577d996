/* Fills in from /proc what side-band records did not tell of a task. */
#pragma once

#include "tasks/internal.h"

/*
 * Finds out what is not known of a thread that had a sample at `time`, and of its process. Returns
 * the start time of the pending lookup, or 0.
 */
uint64_t op_proc_fill_missing(struct op_tasks *tasks, struct op_thread *thread, uint64_t time);
/*
 * Applies or cancels the pending /proc read of the record's process, so that its older data cannot
 * overwrite this record.
 */
void op_proc_apply_pending(struct op_tasks *tasks, const struct op_sideband *sideband);
/* Queues another /proc read of a process that ran unknown code, unless one was done lately. */
bool op_proc_rescan(struct op_tasks *tasks, struct op_process *process, uint64_t time);
