/* A run: a thread that sets up, drains and tears down one source, and the results that it fills. */
#pragma once

#include "base/cpu_share.h"
#include "profiler/machine.h"
#include "profiler/run/results.h"
#include "profiler/settings/settings.h"

struct op_run;

enum op_run_phase {
	OP_PHASE_STARTING,
	OP_PHASE_RUNNING,
	OP_PHASE_ENDED,  /* every sample is in the results, and every event is closed */
	OP_PHASE_FAILED, /* it never started */
};

/* What a confined instance's runs are charged to. It outlasts each run's thread. */
struct op_tenant {
	struct op_symbolizer *symbolizer; /* NULL before the first confined run */
	struct op_cpu_share cpu;          /* only the thread of the active run touches it */
};

/* Returns at once. Each new phase signals the machine's wake_fd. op_run_join must follow. */
int op_run_start(struct op_run **run, const struct op_machine *machine,
                 const struct op_settings *settings, const struct op_limits *limits,
                 struct op_tenant *tenant, struct op_error *err);
/* Once it has ended or failed, this does not wait. */
void op_run_join(struct op_run *run);

/* Any thread may call the rest. The first two take NULL. */
struct op_run *op_run_get(struct op_run *run);
void op_run_put(struct op_run *run);

enum op_run_phase op_run_phase(struct op_run *run);
/* Once it is over: why it failed or ended early, or NULL. */
const struct op_error *op_run_failure(const struct op_run *run);
struct op_results *op_run_results(struct op_run *run);

/* If `no_wait`, samples wait for no index. */
void op_run_stop(struct op_run *run, bool no_wait);

/* Asks for all earlier samples to be made readable, then perhaps a rotation. Returns a ticket. */
uint64_t op_run_flush(struct op_run *run, bool rotate);
/* Returns -EINPROGRESS until wake_fd is signalled for it; then 0, or -ENOMEM if rotating failed. */
int op_run_flushed(struct op_run *run, uint64_t ticket);

/* Has the counters read into the results. Waits, briefly, for the run's thread. */
void op_run_refresh(struct op_run *run);
