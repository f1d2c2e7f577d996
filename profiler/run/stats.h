/* Keeps a run's statistics up to date with what its source has counted. */
#pragma once

#include "profiler/run/pipeline.h"
#include "profiler/run/steal.h"

struct op_stats_collector {
	struct op_pipeline *pipeline;
	struct op_steal steal; /* of the CPUs sampled, if has_clock */
	bool has_clock;
	bool throttled;     /* work has had to wait for the instance's share of the CPU */
	bool command_ended; /* with start_on_exec: all in pids had been reaped at the stop */
};

/* Fills in what is known before the start. */
void op_stats_open(struct op_stats_collector *collector, struct op_pipeline *pipeline,
                   struct op_run_stats *stats);
/* Called just before the source is stopped. */
void op_stats_stop(struct op_stats_collector *collector);
/* Reads the counters into the results' statistics, as of `now`. `failure` may be NULL. */
void op_stats_update(struct op_stats_collector *collector, uint64_t now,
                     const struct op_error *failure);
