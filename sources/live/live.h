/* This machine as a source: perf events, with a sample ring and a side-band ring per CPU. */
#pragma once

#include "sources/live/process_tree.h"
#include "sources/source.h"

/* What it points to must outlive the source. */
struct op_live_plan {
	const struct op_evsel *evsels;
	size_t evsel_count;
	const uint32_t *pids; /* none: events belong to CPUs, not to tasks */
	size_t pid_count;
	struct op_child_filter child_filter;
	int cgroup;                   /* its directory, or -1 */
	const struct op_cpuset *cpus; /* NULL: all */
	bool start_on_exec;

	uint32_t depth;
	uint64_t regs_mask; /* if not 0, these registers and `stack_bytes` are captured */
	uint32_t stack_bytes;
	bool adapts_copy; /* BPF copies what is in use; or else `stack_bytes` may grow */
	bool walkers;     /* the source's `walkers` may be used */
	bool user_chain;
	bool kernel_chain;
	bool skips_locks;

	uint64_t ring_samples; /* 0: enough for the rates asked for */
	size_t max_ring_bytes; /* of all rings together; 0: no limit of ours */

	const struct op_evsel *switches; /* for wall: off-cpu, for the same counter; or NULL */
	/* For off-cpu: the sched_wakeup tracepoint, or NULL; and the offset of its pid field. */
	const struct op_evsel *wakeups;
	uint32_t woken_offset;
};

/*
 * Opens every event, stopped, and starts the side-band records. CPUs are numbered below `cpu_end`.
 * The calling thread must be the one that uses and frees the source.
 */
int op_live_new(struct op_source **source, const struct op_pmu *pmu,
                const struct op_live_plan *plan, uint32_t cpu_end, struct op_error *err);
