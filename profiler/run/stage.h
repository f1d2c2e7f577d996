/*
 * Stages see a run's samples and side-band records after the merge and before the recorder. A stage
 * may count a sample, drop it, or hold it and make others from it. Used by the run's thread only.
 */
#pragma once

#include "profiler/run/recorder.h"

struct op_stage;

/* Every operation but `free` may be NULL. */
struct op_stage_ops {
	/* The source started at `time`. */
	int (*start)(struct op_stage *stage, uint64_t time, struct op_error *err);
	/*
	 * Returns 0 to pass the sample on, and -ESRCH if it is dropped or held. After -EAGAIN,
	 * which needs `may_wait`, every stage is offered it again. Any other error counts it as
	 * lost.
	 */
	int (*sample)(struct op_stage *stage, const struct op_sample *sample, bool may_wait);
	/* The tasks already reflect the record. Returns false to hide it from later stages. */
	bool (*sideband)(struct op_stage *stage, const struct op_sideband *sideband);
	/*
	 * All up to `time` is merged: records what is overdue, and more for a report that
	 * `is_read`.
	 */
	void (*catch_up)(struct op_stage *stage, uint64_t time, bool is_read);
	/* An interval or the run ends at `time`: records what the stage holds up to then. */
	void (*settle)(struct op_stage *stage, uint64_t time);
	/* The results have a new stack store. Held samples still have their ids in `old`. */
	void (*rotate)(struct op_stage *stage, const struct op_stack_store *old);
	/* Returns true if the stage, not the source, has this counter's value. Holds the lock. */
	bool (*value)(const struct op_stage *stage, uint32_t counter, uint64_t *value);
	/* Adds the stage's warnings. The results' lock is held. */
	void (*warn)(const struct op_stage *stage, struct op_run_stats *stats);
	void (*free)(struct op_stage *stage);
};

struct op_stage {
	const struct op_stage_ops *ops;
	uint32_t counters; /* as bits: those whose samples go to ops->sample */
	bool needs_order;  /* samples of different CPUs must arrive in time order */
	struct op_stage *next;
};

/* The stages in the order in which they see a sample. Start from zeroes. */
struct op_stages {
	struct op_stage *first;
	bool needs_order; /* some stage does */
};

/* The list takes the stage. */
void op_stages_append(struct op_stages *stages, struct op_stage *stage);
/* Frees the stage. A stage may remove itself in its `sideband` operation. */
void op_stages_remove(struct op_stages *stages, struct op_stage *stage);
void op_stages_free(struct op_stages *stages);

/* Each of the rest calls the operation of its name on the stages in turn. */

static inline int op_stages_sample(const struct op_stages *stages, const struct op_sample *sample,
                                   bool may_wait)
{
	int result = 0;

	for (struct op_stage *stage = stages->first; stage && !result; stage = stage->next)
		if (stage->counters >> sample->counter & 1)
			result = stage->ops->sample(stage, sample, may_wait);
	return result;
}

static inline void op_stages_sideband(struct op_stages *stages, const struct op_sideband *sideband)
{
	for (struct op_stage *stage = stages->first, *next; stage; stage = next) {
		next = stage->next;
		if (stage->ops->sideband && !stage->ops->sideband(stage, sideband))
			return;
	}
}

int op_stages_start(struct op_stages *stages, uint64_t time, struct op_error *err);
void op_stages_catch_up(struct op_stages *stages, uint64_t time, bool is_read);
void op_stages_settle(struct op_stages *stages, uint64_t time);
void op_stages_rotate(struct op_stages *stages, const struct op_stack_store *old);
bool op_stages_value(const struct op_stages *stages, uint32_t counter, uint64_t *value);
void op_stages_warn(const struct op_stages *stages, struct op_run_stats *stats);
