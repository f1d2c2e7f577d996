/* A task iterator: writes each thread's state, user registers and kernel frames. */
#include "sources/bpf/abi.h"
#include "sources/bpf/kernel.bpf.h"
#include "sources/threads/iterator_abi.h"

#if defined(OP_BPF_X86_64)
#define PT_REGS_WORDS 21
#else
#define PT_REGS_WORDS 36 /* up to syscallno */
#endif

const volatile struct op_bpf_config config SEC(".rodata.config");

struct bpf_iter_meta {
	struct seq_file *seq;
} RELOCATED;

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
} RELOCATED;

struct thread_info {
	__u32 cpu;
} RELOCATED;

struct kernfs_node {
	__u64 id;
} RELOCATED;

struct cgroup {
	struct kernfs_node *kn;
} RELOCATED;

struct cgroup_subsys_state {
	struct cgroup *cgroup;
} RELOCATED;

struct css_set {
	struct cgroup_subsys_state *subsys[1];
} RELOCATED;

enum cgroup_subsys_id {
	perf_event_cgrp_id
};

struct task_struct___scheduled {
	struct thread_info thread_info;
	unsigned int __state;
	int on_cpu;
	unsigned int policy;
	int exit_state;
	unsigned long nvcsw;
	unsigned long nivcsw;
	char comm[16];
	struct css_set *cgroups;
} RELOCATED;

/* The size of the field differs between kernels, and one for a single CPU has none. */
static __always_inline bool is_on_cpu(struct task_struct___scheduled *task)
{
	__u64 value = 0;

	if (!bpf_core_field_exists(task->on_cpu))
		return false;
	bpf_core_read(&value, bpf_core_field_size(task->on_cpu) & 7, &task->on_cpu);
	return value;
}

static __always_inline __u32 innermost_id(struct pid *pid)
{
	const char *numbers = (const char *)pid + bpf_core_field_offset(pid->numbers);
	struct upid number;

	return bpf_probe_read_kernel(&number, sizeof(number),
	                             numbers + BPF_CORE_READ(pid, level) * sizeof(number))
	               ? 0
	               : number.nr;
}

static __always_inline __u64 cgroup_of(struct task_struct___scheduled *task)
{
	struct cgroup_subsys_state *state;

	if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, perf_event_cgrp_id))
		return 0;
	struct css_set *set = BPF_CORE_READ(task, cgroups);
	const char *states = (const char *)set + bpf_core_field_offset(set->subsys);
	const __u64 index = bpf_core_enum_value(enum cgroup_subsys_id, perf_event_cgrp_id);

	return bpf_probe_read_kernel(&state, sizeof(void *), states + index * sizeof(void *))
	               ? 0
	               : BPF_CORE_READ(state, cgroup, kn, id);
}

/* The record is too large for the stack. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct op_iterated_thread));
} records SEC(".maps");

SEC("iter/task")
int op_each_thread(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct task_struct___scheduled *scheduled = (void *)task;
	const __u32 only = 0;
	struct op_iterated_thread *out = bpf_map_lookup_elem(&records, &only);

	if (!task || !out)
		return 0;
	/* A thread that leaves its CPU between the two looks is either seen there or counted. */
	out->on_cpu = is_on_cpu(scheduled);
	out->switches = BPF_CORE_READ(scheduled, nvcsw) + BPF_CORE_READ(scheduled, nivcsw);
	out->on_cpu |= is_on_cpu(scheduled);
	out->state = BPF_CORE_READ(scheduled, __state) | BPF_CORE_READ(scheduled, exit_state);
	out->policy = BPF_CORE_READ(scheduled, policy);
	out->cpu = bpf_core_field_exists(scheduled->thread_info.cpu)
	                   ? BPF_CORE_READ(scheduled, thread_info.cpu)
	                   : 0;
	out->cgroup = cgroup_of(scheduled);
	out->tid = op_bpf_tid_in(task, config.pid_namespace);
	out->inner_tid = innermost_id(task->thread_pid);
	out->inner_pid = innermost_id(task->group_leader->thread_pid);
	bpf_core_read(out->comm, sizeof(out->comm), &scheduled->comm);
	out->thread_pointer = task->thread.THREAD_POINTER;
	out->start_stack = task->mm ? task->mm->start_stack : 0;
	out->has_registers = task->mm && !(task->flags & PF_KTHREAD) &&
	                     !bpf_probe_read_kernel(out->pt_regs, PT_REGS_WORDS * sizeof(__u64),
	                                            (const void *)bpf_task_pt_regs(task));

	const long bytes =
		out->on_cpu ? 0 : bpf_get_task_stack(task, out->kernel, sizeof(out->kernel), 0);

	out->kernel_count = bytes > 0 ? (__u64)bytes / sizeof(__u64) : 0;
	bpf_seq_write(context->meta->seq, out, sizeof(*out));
	return 0;
}
