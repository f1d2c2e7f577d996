/* What a source can do, and what it has found out about a run. */
#pragma once

#include "base/util.h"

enum op_source_flag {
	OP_SOURCE_HAS_PROC = 1 << 0,  /* its tasks and CPUs are those of this machine's /proc */
	OP_SOURCE_REAL_TIME = 1 << 1, /* its records are stamped by op_now(), as they happen */
	/* It loses nothing while it is not drained, and is never waited for. Its fd is -1. */
	OP_SOURCE_CAN_PAUSE = 1 << 2,
	OP_SOURCE_COUNTS = 1 << 3, /* its readings come from counters, not from adding up samples */
	OP_SOURCE_TELLS_ARGUMENTS = 1 << 4, /* by OP_SIDEBAND_ARGUMENTS */
};

/* Shortcomings of a run that its user is warned of. */
enum op_source_caveat {
	OP_CAVEAT_NO_LOST_COUNT = 1
	                          << 0, /* the kernel cannot tell of samples lost at the very end */
	OP_CAVEAT_NO_CGROUP_IDS = 1 << 1,
	OP_CAVEAT_SMALL_RINGS = 1 << 2, /* locked memory did not allow the size wanted */
	OP_CAVEAT_UNSETTLED = 1 << 3,   /* threads kept appearing while we attached */
	OP_CAVEAT_RATE_PER_TASK = 1
	                          << 4,  /* whole CPUs were not permitted: short tasks are missed */
	OP_CAVEAT_CPU_MISSED = 1 << 5,   /* a CPU came online and could not be set up */
	OP_CAVEAT_UNREAD = 1 << 6,       /* the kernel refused to tell a count */
	OP_CAVEAT_CHILD_DENIED = 1 << 7, /* a descendant of the targets may not be profiled */
	OP_CAVEAT_UPROBE_EVERYWHERE = 1 << 8, /* the kernel cannot keep it to the targets */
	OP_CAVEAT_MEMBERS_ENTERED = 1 << 9, /* tasks entered the cgroup, and got its uprobes late */
	OP_CAVEAT_MEMBERS_UNKNOWN = 1 << 10, /* some of the cgroup's tasks may lack its uprobes */
	OP_CAVEAT_SET_ID_LATE = 1 << 11,     /* an exec took a task's events, which it got back */
	OP_CAVEAT_SET_ID_LEFT_OUT = 1 << 12, /* the same, but it did not */
	OP_CAVEAT_REOPEN_FAILED = 1 << 17,   /* an event could not be replaced during the run */
	OP_CAVEAT_NO_PATHS = 1 << 20, /* the BPF program that reads paths could not be loaded */
};

/* A source leaves at zero what does not apply to it. */
struct op_source_info {
	uint32_t caveats;  /* enum op_source_caveat */
	uint32_t cpus;     /* how many are sampled */
	size_t ring_bytes; /* of one ring of samples */
	/* With pids: the processes that were attached to. Later ones are in FORK records. */
	const uint32_t *pids;
	size_t pid_count;
	/* Without OP_SOURCE_REAL_TIME: the times of the first and the last sample. */
	uint64_t first_time;
	uint64_t last_time;
	uint64_t lost_sideband;
	uint64_t lost_in_bpf;      /* those of the lost samples that fell inside other BPF code */
	uint32_t grown_copy_bytes; /* of the stack, if more is copied than at the start */
	const char *no_bpf;        /* why BPF was wanted and is not used; or NULL */
	bool lost_is_bound;     /* the rings also hold records that are not the targets' samples */
	bool outside_cgroup;    /* some samples may come from outside the plan's cgroup */
	bool tasks_remain;      /* with pids: some were still there when the source stopped */
	bool always_has_stacks; /* whether or not the run asks for them */
};
