/*
 * Makes off-cpu samples. A thread's stack is taken as it leaves the CPU, and becomes a sample when
 * the wait ends, with the time away as its period. It belongs to the run's thread.
 */
#pragma once

#include "base/table.h"
#include "profiler/run/recorder.h"
#include "tasks/sleepers.h"

/* Start from zeroes with the first two fields set. */
struct op_off_cpu {
	struct op_recorder *recorder;
	uint64_t *received; /* by CPU: each sample made is counted here */

	uint64_t start; /* since when a thread that we have not seen leave was away; or 0 */
	struct op_sleepers *sleepers; /* or NULL */
	struct op_map threads;
	uint64_t total_ns;
	uint64_t swept_at;
	bool incomplete; /* some threads did not fit */
};

void op_off_cpu_free(struct op_off_cpu *off_cpu);

/* For a run over threads that are older than it, once their switches are being recorded. */
int op_off_cpu_start(struct op_off_cpu *off_cpu, uint64_t time, struct op_error *err);
/* Threads that have slept since before the run, and so have no sample. */
size_t op_off_cpu_missing(const struct op_off_cpu *off_cpu);
/* At the end of the run, and without the ledger's lock: waits a little for that to be known. */
void op_off_cpu_finish(struct op_off_cpu *off_cpu);

/* A sample of the context switch itself. Gives what op_recorder_resolve does. */
int op_off_cpu_leave(struct op_off_cpu *off_cpu, const struct op_sample *sample, bool may_wait);
void op_off_cpu_apply(struct op_off_cpu *off_cpu, const struct op_sideband *sideband);
/* Makes samples of the waits that are still going on at `time`. */
void op_off_cpu_settle(struct op_off_cpu *off_cpu, uint64_t time);
/* The ledger has a new catalog in place of `old`. */
void op_off_cpu_carry(struct op_off_cpu *off_cpu, const struct op_stack_store *old);
