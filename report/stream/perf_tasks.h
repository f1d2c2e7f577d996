/*
 * What a reader of the perf stream has been told about threads and their mappings. Samples are all
 * that is buffered, so these records are made up, just before the sample that needs them. It
 * borrows names and images: empty it before they go. Start from { 0 }.
 */
#pragma once

#include "base/table.h"
#include "profile/stack_store.h"
#include "report/stream/perf_records.h"

struct op_perf_tasks {
	struct op_map processes; /* by pid */
	struct op_map threads;   /* by tid */
	size_t mapping_count;
	uint64_t births;
};

struct op_perf_process;

/*
 * Says what is new about the thread at `sample_id`. `unmapped` is an address that must lie in no
 * mapping, or 0. The result holds until the next call; NULL when out of memory.
 */
struct op_perf_process *op_perf_tasks_enter(struct op_perf_tasks *tasks,
                                            const struct op_perf_sample_id *sample_id,
                                            const struct op_task_info *task_info,
                                            uint64_t unmapped);

/* Says it, unless it has been said and still stands. False when out of memory. */
bool op_perf_tasks_map(struct op_perf_tasks *tasks, struct op_perf_process *process,
                       const struct op_perf_sample_id *sample_id, const struct op_mapping *mapping);

/* Forgets everything, so that it is all said again. */
void op_perf_tasks_empty(struct op_perf_tasks *tasks);
