/* Work that starts as soon as a side-band record is read, before the time-ordered merge. */
#pragma once

#include "tasks/internal.h"

/* Returns the work started for a record, or NULL. The caller takes what it needs, and drops it. */
struct op_early_open *op_early_open_find(struct op_tasks *tasks,
                                         const struct op_sideband *sideband);
/* Takes NULL. */
void op_early_open_drop(struct op_tasks *tasks, struct op_early_open *early_open);
void op_early_opens_expire(struct op_tasks *tasks, uint64_t horizon);
