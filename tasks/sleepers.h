/*
 * The threads that were asleep just after a run began. One of which no context switch is seen has
 * slept ever since, and is missing from an off-cpu profile. For the run's thread.
 */
#pragma once

#include "base/table.h"
#include "tasks/tasks.h"

struct op_sleepers;

/* Begins to read the state of each known thread, in the background. NULL when out of memory. */
struct op_sleepers *op_sleepers_find(struct op_tasks *tasks);
/* Takes NULL. */
void op_sleepers_free(struct op_sleepers *sleepers);

/* Drops those whose tid is a key of `seen`. False if they are not known by `deadline`. */
bool op_sleepers_update(struct op_sleepers *sleepers, const struct op_map *seen, uint64_t deadline);
/* Only after an update that succeeded. */
size_t op_sleepers_count(const struct op_sleepers *sleepers);
