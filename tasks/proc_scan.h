/* Fills in from /proc what side-band records did not tell of a task. */
#pragma once

#include "tasks/internal.h"

/*
 * Finds out what is not known of a thread that had a sample at `time`, and of its process. Gives
 * since when a job has been waited for, or 0 if none is.
 */
uint64_t op_proc_fill_missing(struct op_tasks *tasks, struct op_thread *thread, uint64_t time);
/* Takes or drops what /proc told of a change's process, which would later undo the change. */
void op_proc_apply_pending(struct op_tasks *tasks, const struct op_sideband *sideband);
/* Has the process read again, unless that was done lately: it ran code that is not known. */
bool op_proc_rescan(struct op_tasks *tasks, struct op_process *process, uint64_t time);
