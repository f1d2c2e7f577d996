/* A run's processes, as BPF marks them when they have no events. It is compiled for both. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

/*
 * It comes in the parent, before the new task can run. A program on task_newtask can be preempted,
 * and the kernel then skips it for other forks on that CPU.
 */
#define OP_BPF_NEW_TASK_HOOK "sched_wakeup_new"

enum {
	OP_BPF_PIDS = 1 << 22, /* the kernel's PID_MAX_LIMIT */
};

/* In shared memory. */
struct op_bpf_targets {
	__u64 follows_children;
	__u64 forks;
	__u64 bits[OP_BPF_PIDS / 64]; /* by pid. A bit stays until its pid is used again */
};

static inline bool op_bpf_targets_have(const struct op_bpf_targets *targets, __u32 pid)
{
	return *(const volatile __u64 *)&targets->bits[pid % OP_BPF_PIDS / 64] >> pid % 64 & 1;
}

#ifndef __bpf__
/* Returns whether the bit is new. */
static inline bool op_bpf_targets_add(struct op_bpf_targets *targets, __u32 pid)
{
	const __u64 bit = 1ULL << pid % 64;

	return !(__atomic_fetch_or(&targets->bits[pid % OP_BPF_PIDS / 64], bit, __ATOMIC_SEQ_CST) &
	         bit);
}
#endif

/* One CPU's, in shared memory and in a cache line of its own. */
struct op_bpf_target_clock {
	__u64 ns; /* for which targets have run */
	__u64 counted_to;
} __attribute__((aligned(64)));
