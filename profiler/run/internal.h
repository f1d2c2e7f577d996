/* What a run's thread shares with the threads that use the run. */
#pragma once

#include "profiler/run/plan.h"
#include "profiler/run/run.h"

/* What other threads ask of the run's. */
struct op_run_commands {
	uint64_t flush;    /* the last ticket given out */
	uint64_t rotation; /* the last of them that asked for one */
	uint64_t refresh;
	bool stop;
	bool no_wait;
};

struct op_run {
	struct op_ref ref;
	pthread_t thread;
	int wake_fd;
	_Atomic enum op_run_phase phase; /* changed under the results' lock */
	struct op_error failure;         /* its thread's, until the last phase */

	struct op_results results; /* its lock also covers these five */
	struct op_run_commands commands;
	uint64_t flushed;
	uint64_t failed_flush;
	uint64_t refreshed;
	pthread_cond_t refresh_done;

	struct op_plan plan;
};

/* Makes a run that has no thread yet. */
int op_run_new(struct op_run **run, const struct op_machine *machine,
               const struct op_settings *settings, const struct op_limits *limits,
               struct op_tenant *tenant, struct op_error *err);
/* Answers the flushes asked for. Needs the lock, once the thread is done with the results. */
void op_run_flush_ended(struct op_run *run, struct op_interval *old);
