/* This machine as a source: perf events, with one ring of samples and one of changes per CPU. */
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
	bool user_chain;
	bool kernel_chain;

	uint64_t ring_samples; /* 0: enough for the rates asked for */
	size_t max_ring_bytes; /* of all rings together; 0: no limit of ours */

	/* For off-cpu: the scheduler's wake-up tracepoint, or NULL; and where it has the task's id.
	 */
	const struct op_evsel *wakeups;
	uint32_t woken_offset;
};

/* What a person should know about how a run was set up. */
enum op_live_caveat {
	OP_LIVE_NO_LOST_COUNT = 1 << 0, /* the kernel cannot tell of samples lost at the very end */
	OP_LIVE_NO_CGROUP_IDS = 1 << 1,
	OP_LIVE_SMALL_RINGS = 1 << 2,   /* locked memory did not allow the size wanted */
	OP_LIVE_UNSETTLED = 1 << 3,     /* threads kept appearing while we attached */
	OP_LIVE_RATE_PER_TASK = 1 << 4, /* whole CPUs were not permitted: short tasks are missed */
	OP_LIVE_CPU_MISSED = 1 << 5,    /* a CPU came online and could not be set up */
	OP_LIVE_UNREAD = 1 << 6,        /* the kernel refused to tell a count */
	OP_LIVE_CHILD_DENIED = 1 << 7,  /* a descendant of the targets may not be profiled */
	OP_LIVE_UPROBE_EVERYWHERE = 1 << 8, /* the kernel cannot keep it to the targets */
	OP_LIVE_MEMBERS_ENTERED = 1 << 9,   /* tasks entered the cgroup, and got its uprobes late */
	OP_LIVE_MEMBERS_UNKNOWN = 1 << 10,  /* some of the cgroup's tasks may lack its uprobes */
};

struct op_live_info {
	uint32_t caveats;
	uint32_t sampled_cpus;
	size_t ring_bytes; /* of one ring of samples */
	uint64_t lost_sideband;
	bool lost_is_bound;  /* the rings also hold records that are not the targets' samples */
	bool outside_cgroup; /* some samples may come from outside the plan's cgroup */
	bool tasks_remain;   /* with pids: some were still there when the source stopped */
};

/*
 * Opens every event, stopped, and starts recording changes. CPUs are numbered below `cpu_end`. The
 * calling thread must be the one that uses and frees the source.
 */
int op_live_new(struct op_source **source, const struct op_pmu *pmu,
                const struct op_live_plan *plan, uint32_t cpu_end, struct op_error *err);
const struct op_live_info *op_live_info(const struct op_source *source);
/* With pids: the processes that were attached to. Later ones are in records of forks. */
const struct op_process_tree *op_live_processes(const struct op_source *source);

/* The most samples that the kernel has taken on one CPU, whatever became of them. */
uint64_t op_live_max_taken(const struct op_source *source);
void op_live_forget_taken(struct op_source *source);
