/* What scheduler.bpf.c and the daemon agree on. It is compiled for both. */
#pragma once

#include "sources/bpf/targets_abi.h"

enum {
	OP_BPF_LEDGERS = 1 << 12,
	OP_BPF_SUMMED_SITES = 6,
	/*
	 * Sums span no more than this, and a longer wait is in none. It is well below the merge's
	 * lag, so what the daemon finds in a ledger from before its horizon is final.
	 */
	OP_BPF_SUMS_NS = 2000000,
};

/* Those of the object after the first, which is sched_switch's. */
enum op_bpf_scheduler_program {
	OP_BPF_ON_WAKEUP,
	OP_BPF_ON_NEW_TASK,
	OP_BPF_ON_TIMER,
};

struct op_bpf_wait {
	__u64 left_at; /* 0: there is none, or its records are sent as it goes */
	__u64 woken_at;
	__u64 site; /* these three as in op_wait_draw */
	__u64 pc;
	__u32 odds;
	__u16 is_preempted;
	__u16 hands_over; /* the CPU goes to a task that was just woken, which may end the wait */
};

/* A thread's short waits that were not drawn. */
struct op_bpf_sums {
	__u64 since;
	__u64 until; /* 0 if there are none */
	struct op_bpf_site_sum {
		__u64 site; /* 0 ends the list */
		__u32 blocked_ns;
		__u32 runnable_ns;
	} sites[OP_BPF_SUMMED_SITES];
};

/* What has not been sent of a thread that waits often. */
struct op_bpf_ledger {
	__u32 pid;
	__u32 cpu;
	struct op_bpf_wait wait;
	struct op_bpf_sums sums;
} __attribute__((aligned(64)));

/* In shared memory. */
struct op_bpf_scheduler {
	__u32 is_on;
	__u32 has_targets; /* otherwise every process is one */
	/* The thread that has each ledger until it exits, by its id's low bits; or 0. */
	__u64 owners[OP_BPF_LEDGERS];
	struct op_bpf_targets targets;
	struct op_bpf_ledger ledgers[OP_BPF_LEDGERS];
};

enum op_bpf_change_kind {
	OP_BPF_LEFT,
	OP_BPF_WOKEN,
	OP_BPF_RETURNED, /* with the wait, if that was in the ledger */
	OP_BPF_SUMMED,
};

/* Follows a record of the kind OP_BPF_RECORD_SCHEDULING, with as much as its own kind needs. */
struct op_bpf_change {
	__u32 pid;
	__u32 tid;
	__u64 kind; /* enum op_bpf_change_kind */
	union {
		struct op_bpf_wait wait;
		struct op_bpf_sums sums;
	};
};
