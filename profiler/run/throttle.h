/*
 * Holds the thread of a confined instance's run to a share of the CPU. `max_rate` bounds its
 * samples, but nothing else bounds the forks and mappings of its cgroup.
 */
#pragma once

#include "base/cpu_share.h"

struct op_run;

/* Belongs to the run's thread. */
struct op_throttle {
	struct op_run *run;
	uint64_t charged_ns; /* the thread's CPU clock when it was last charged */
	uint64_t readers_ns; /* the CPU time of the run's readers of JIT code, which counts too */
	uint64_t samples;    /* received by then */
	uint64_t symbols_throttled; /* op_symbolizer_throttled() at the start */
	bool waited;
};

/* An instance's share before its first run. It lasts across runs, so restarting gains nothing. */
struct op_cpu_share op_throttle_share(void);

/* Waits out what earlier runs have overdrawn. Returns false if told to stop meanwhile. */
bool op_throttle_start(struct op_throttle *throttle, struct op_run *run);
/* Charges the thread's time, less an allowance for samples. `received` is by CPU, or NULL. */
void op_throttle_charge(struct op_throttle *throttle, const uint64_t *received);
/* Sleeps until the share allows more work, `deadline` or a stop. Returns false if told to stop. */
bool op_throttle_wait(struct op_throttle *throttle, uint64_t deadline);
/* Whether the thread, or what finds its names, has had to wait since the run started. */
bool op_throttle_was_felt(const struct op_throttle *throttle);
