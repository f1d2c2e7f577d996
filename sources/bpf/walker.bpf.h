/*
 * The frame of a program that reads an interpreter's frames. Its source defines OP_WALKER_PROCESS
 * as the type that describes one process, includes this file, and defines op_walk.
 */
#pragma once

#include "sources/bpf/common.bpf.h"

_Static_assert(sizeof(OP_WALKER_PROCESS) <= OP_BPF_PROCESS_BYTES, "the daemon copies it at a fork");

struct op_bpf_walk {
	struct op_bpf_record record;
	__u8 bytes[OP_BPF_WALK_BYTES + OP_BPF_WALK_SLACK];
	__u8 scratch[OP_BPF_WALK_SCRATCH];
};

/* By pid. The entry for 0, if there is one, stands for all others. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16384);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(OP_WALKER_PROCESS));
} processes SEC(".maps");

OP_BPF_ARRAY(buffers, struct op_bpf_walk, 0);

/* Returns how many of out->bytes it has filled; 0 leaves the sample to the next walker. */
static __u32 op_walk(const OP_WALKER_PROCESS *process, const struct op_bpf_thread *thread,
                     struct op_bpf_walk *out);

/*
 * The daemon gives a child its parent's entry a moment after the fork. Later on, the parent may be
 * one that has adopted it. A new thread has the flag whatever its process did.
 */
static __always_inline __u32 pid_of_new_parent(struct task_struct *task)
{
	const __u64 new_ns = 20 * 1000 * 1000;

	return task->flags & PF_FORKNOEXEC && task->pid == task->tgid &&
	                       bpf_ktime_get_ns() - task->start_time < new_ns
	               ? op_bpf_tid_in(BPF_CORE_READ(task, real_parent, group_leader),
	                               config.pid_namespace)
	               : 0;
}

SEC("perf_event")
int op_on_sample(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct op_bpf_thread thread = { .pid = op_bpf_pid_in(task, config.pid_namespace) };
	const __u32 any = 0;
	const OP_WALKER_PROCESS *process = bpf_map_lookup_elem(&processes, &thread.pid);

	if (!process) {
		const __u32 parent = pid_of_new_parent(task);

		process = parent ? bpf_map_lookup_elem(&processes, &parent) : NULL;
	}
	if (!process && !(process = bpf_map_lookup_elem(&processes, &any)))
		return op_bpf_call_next(context);
	struct op_bpf_walk *out = op_bpf_of_this_cpu(&buffers);

	if (!out || !op_bpf_read_thread(task, &thread))
		return KEEP_SAMPLE;
	__u64 size = op_walk(process, &thread, out);

	barrier_var(size);
	if (!size || size > OP_BPF_WALK_BYTES)
		return op_bpf_call_next(context);
	out->record = (struct op_bpf_record){
		.pc = thread.pc,
		.sp = thread.sp,
		.kind = OP_BPF_RECORD_WALK,
	};
	op_bpf_emit(context, &out->record, size);
	return KEEP_SAMPLE;
}
