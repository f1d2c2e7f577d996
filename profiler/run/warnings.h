/* The sentences that tell a user what a run may have missed, and what to do about it. */
#pragma once

#include "profile/run_stats.h"

struct op_pipeline;

/* What the run's thread knows and the pipeline does not. */
struct op_run_conditions {
	const struct op_error *failure; /* or NULL */
	bool throttled;
	bool command_ended;
};

/* Replaces the warnings in `stats`. Needs the results' lock. */
void op_warnings_update(const struct op_pipeline *pipeline,
                        const struct op_run_conditions *conditions, struct op_run_stats *stats);
/* Adds a warning, unless the list is full. */
void op_warn(struct op_run_stats *stats, const char *format, ...) PRINTF_LIKE(2, 3);
