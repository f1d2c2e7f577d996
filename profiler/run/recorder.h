/*
 * Resolves samples to ids in the stack store, and commits them to the results in batches. Used by
 * the run's thread only.
 */
#pragma once

#include "profiler/run/extras.h"
#include "profiler/run/plan.h"
#include "profiler/run/results.h"
#include "profiler/run/stack_cache.h"

enum {
	OP_BATCH = 256,
	OP_TASK_INFO_CACHE = 256,
};

/* A sample with its task and stack interned in the stack store. */
struct op_resolved_sample {
	uint8_t status;   /* enum sample_status, for the statistics */
	uint16_t held_ms; /* of off-cpu or wall: its period ended this long before its time */
	uint32_t repeats; /* further samples just like it, whose periods are added to its own */
	struct op_buffered_sample buffered;
};

/* Start from zeroes with the first five fields set. */
struct op_recorder {
	const struct op_plan *plan;
	struct op_results *results;
	struct op_tasks *tasks;
	bool filters_cgroup; /* the source also delivers samples from outside the plan's cgroup */
	bool coalesces; /* samples are only summed, so equal ones may share an entry of the batch */

	struct op_extras *extras;   /* NULL unless the plan has groups, branches or fields */
	bool buffers;               /* the event buffer had room when this batch began */
	uint32_t copies_ended;      /* stacks that a larger copy would have taken further */
	uint64_t early_reads_until; /* limits what a storm of execs costs in command lines */
	uint32_t count;
	uint64_t committed; /* entries of the batches before this one */
	struct op_resolved_sample batch[OP_BATCH];
	struct op_known_task_info {
		uint64_t version;
		uint64_t cgroup;
		uint32_t id;
		bool wanted;
	} task_infos[OP_TASK_INFO_CACHE];
	struct op_stack_trace trace;
	struct op_section_buffer selected; /* scratch: some of a sample's sections */
	struct op_stack_cache cache;       /* whoever changes the tasks clears it */
};

/*
 * The way in: resolves a sample and appends it to the batch. Returns -ESRCH if it is not of the
 * run's targets, -EACCES if it must not be shown and is lost, and -EAGAIN as op_tasks_resolve does.
 */
int op_recorder_add(struct op_recorder *recorder, const struct op_sample *sample, bool may_wait);
void op_recorder_add_loss(struct op_recorder *recorder, const struct op_loss *loss);
/* To be called as soon as the record is read, while a short process still has its command line. */
void op_recorder_see_exec(struct op_recorder *recorder, const struct op_sideband *exec);
/* Commits the batch to the results. */
void op_recorder_flush(struct op_recorder *recorder);

/*
 * The two halves of op_recorder_add, for a stage that holds a sample between them. A held sample
 * keeps no sections.
 */
int op_recorder_resolve(struct op_recorder *recorder, const struct op_sample *sample, bool may_wait,
                        struct op_resolved_sample *resolved);
void op_recorder_append(struct op_recorder *recorder, const struct op_resolved_sample *resolved);
/*
 * Interns a held sample in the current stack store. Its ids are those of `from`, which may be the
 * same store. `leaf`, unless NULL, goes on top of its stack.
 */
void op_recorder_reintern(struct op_recorder *recorder, const struct op_stack_store *from,
                          const struct op_frame *leaf, struct op_resolved_sample *resolved);

/* Drops every cached id, once the results have a new stack store. */
void op_recorder_forget(struct op_recorder *recorder);
