/*
 * Turns samples into events, by way of the tasks and the catalog, and enters them in the ledger in
 * batches. It belongs to the run's thread.
 */
#pragma once

#include "profiler/run/plan.h"
#include "profiler/run/results.h"
#include "profiler/run/stack_cache.h"

enum {
	OP_BATCH = 256,
	OP_TASK_INFO_CACHE = 256,
};

/* A sample with its context and stack in the catalog. */
struct op_resolved_sample {
	uint8_t status;   /* for the accounts */
	uint32_t repeats; /* further samples just like it, whose periods are added to its own */
	struct op_buffered_sample buffered;
};

/* Start from zeroes with the first four fields set. */
struct op_recorder {
	const struct op_plan *plan;
	struct op_results *results;
	struct op_tasks *tasks;
	bool filters_cgroup;

	bool keeps; /* the event buffer had room when this batch began */
	uint32_t count;
	uint64_t entered; /* in the batches before this one */
	struct op_resolved_sample batch[OP_BATCH];
	struct op_known_task_info {
		uint64_t version;
		uint64_t cgroup;
		uint32_t id;
		bool wanted;
	} task_infos[OP_TASK_INFO_CACHE];
	struct op_stack_trace trace;
	struct op_stack_cache cache; /* whoever changes the tasks clears it */
};

/* Gives -ESRCH if the sample is not of the run's targets, -EACCES if it must not be shown and is
 * lost, and -EAGAIN as op_tasks_resolve does. */
int op_recorder_resolve(struct op_recorder *recorder, const struct op_sample *sample, bool may_wait,
                        struct op_resolved_sample *resolved);
/* A sample that is described here, and added next, need not be copied. */
static inline struct op_resolved_sample *op_recorder_next(struct op_recorder *recorder)
{
	return &recorder->batch[recorder->count];
}

/* `sample` is needed only if the event's flags say that it has detail. */
void op_recorder_add(struct op_recorder *recorder, const struct op_resolved_sample *resolved,
                     const struct op_sample *sample);
/* Describes and adds a sample, for a run that has no buffer. Fails as op_recorder_resolve does. */
int op_recorder_sum(struct op_recorder *recorder, const struct op_sample *sample, bool may_wait);
void op_recorder_add_loss(struct op_recorder *recorder, const struct op_loss *loss);
/* Enters the batch. */
void op_recorder_flush(struct op_recorder *recorder);

/*
 * Describes it again in the current catalog, from the one that it was described in, which may be
 * the same. `leaf`, unless NULL, goes on top of its stack.
 */
void op_recorder_carry(struct op_recorder *recorder, const struct op_stack_store *from,
                       const struct op_frame *leaf, struct op_resolved_sample *resolved);
/* The ledger has a new catalog. */
void op_recorder_forget(struct op_recorder *recorder);
