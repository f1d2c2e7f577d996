/*
 * The route of a sample: source, merge queue, stages, recorder, results. The fast path skips the
 * merge queue and nothing else.
 */
#pragma once

#include "profiler/run/exec_gate.h"
#include "profiler/run/stage.h"

/* All of it belongs to one thread. */
struct op_pipeline {
	struct op_sink sink;
	struct op_source *source;
	struct op_progress progress;
	struct op_stages stages;
	struct op_exec_command command;
	uint64_t merged_to; /* everything up to this time is in the results */
	uint64_t started_at;
	uint64_t changed_at;   /* the time of the latest side-band record read */
	uint64_t regrouped_at; /* that of the latest fork, exec or exit of a process */
	bool omits_user_chain;
	uint64_t judged_samples; /* received when the copy of the stack was last judged */
	bool stalled; /* the oldest sample waits for an index; wake_fd will be signalled */
	struct op_recorder recorder;
};

/* It takes the source, even if it fails. */
int op_pipeline_new(struct op_pipeline **pipeline, const struct op_plan *plan,
                    struct op_results *results, struct op_source *source, struct op_error *err);
void op_pipeline_free(struct op_pipeline *pipeline);

int op_pipeline_start(struct op_pipeline *pipeline, struct op_error *err);
/* Drains the source, and merges no further than `until`. Samples wait for indexes if `may_wait`. */
int op_pipeline_pass(struct op_pipeline *pipeline, uint64_t until, bool may_wait,
                     struct op_error *err);
/* Records what the stages hold at `merged_to`, or at the end of the run. */
void op_pipeline_settle(struct op_pipeline *pipeline, uint64_t time);
/* Returns false when out of memory, and then nothing has changed. */
bool op_pipeline_rotate(struct op_pipeline *pipeline, uint64_t time);
