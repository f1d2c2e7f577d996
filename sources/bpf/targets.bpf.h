/* Keeps a bit for each of a run's processes. Pids are those of the first namespace. */
#pragma once

#include "sources/bpf/kernel.bpf.h"
#include "sources/bpf/targets_abi.h"

/* For OP_BPF_NEW_TASK_HOOK. */
static __always_inline void pass_on_mark(struct op_bpf_targets *targets,
                                         const struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *task = (void *)context->args[0];
	const __u32 parent = bpf_get_current_pid_tgid() >> 32;
	const __u32 pid = BPF_CORE_READ(task, tgid);
	__u64 *word = &targets->bits[pid % OP_BPF_PIDS / 64];

	if (pid == parent)
		return;
	if (targets->follows_children && op_bpf_targets_have(targets, parent)) {
		__sync_fetch_and_or(word, 1ULL << pid % 64);
		__sync_fetch_and_add(&targets->forks, 1);
	} else if (op_bpf_targets_have(targets, pid)) {
		__sync_fetch_and_and(word, ~(1ULL << pid % 64));
	}
}
