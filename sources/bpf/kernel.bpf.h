/*
 * The fields of the kernel's structures that our programs read. It finds them by name (CO-RE).
 * Pointers are read by BPF_CORE_READ: each direct load of one costs the verifier a search of all
 * BTF.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define RELOCATED __attribute__((preserve_access_index))
#define MAX_PID_LEVEL 32
#ifndef IN_FIRST_NAMESPACE
#define IN_FIRST_NAMESPACE false
#endif

/* The kernel's term for MIT code that may call any helper. */
char op_license[] SEC("license") = "Dual MIT/GPL";

/* A map of the events that a program writes through. The daemon gives it one for each CPU. */
struct op_bpf_events {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
};

/* An array of one entry, unless the daemon gives it more: see op_bpf_object_load. */
#define OP_BPF_ARRAY(name, entry, flags)                                                           \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);                                                  \
		__uint(max_entries, 1);                                                            \
		__uint(map_flags, flags);                                                          \
		__uint(key_size, sizeof(__u32));                                                   \
		__uint(value_size, sizeof(entry));                                                 \
	} name SEC(".maps")

static __always_inline void *op_bpf_only_entry(void *array)
{
	const __u32 only = 0;

	return bpf_map_lookup_elem(array, &only);
}

static __always_inline void *op_bpf_of_this_cpu(void *array)
{
	const __u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(array, &cpu);
}

struct ns_common {
	unsigned int inum;
} RELOCATED;

struct pid_namespace {
	struct ns_common ns;
} RELOCATED;

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
} RELOCATED;

struct mm_struct {
	unsigned long start_stack;
} RELOCATED;

#if defined(OP_BPF_X86_64)
enum {
	OP_PT_REGS_PC = 16,
	OP_PT_REGS_SP = 19,
	OP_BPF_CONTEXT_REGISTERS = 21,
	OP_PMU_HAS_NMI = 1,
};

struct thread_struct {
	unsigned long fsbase;
} RELOCATED;

#define THREAD_POINTER fsbase
#elif defined(OP_BPF_AARCH64)
enum {
	OP_PT_REGS_SP = 31,
	OP_PT_REGS_PC = 32,
	OP_BPF_CONTEXT_REGISTERS = 34,
	OP_PMU_HAS_NMI = 0,
};

struct thread_struct {
	struct {
		unsigned long tp_value;
	} RELOCATED uw;
} RELOCATED;

#define THREAD_POINTER uw.tp_value
#endif

struct task_struct {
	unsigned int flags;
	struct mm_struct *mm;
	int pid;
	int tgid;
	struct task_struct *group_leader;
	struct task_struct *real_parent;
	__u64 start_time;
	struct pid *thread_pid;
	unsigned long sas_ss_sp;
	size_t sas_ss_size;
	struct thread_struct thread;
} RELOCATED;

#define PF_IDLE 0x2
#define PF_FORKNOEXEC 0x40
#define PF_KTHREAD 0x200000

/* A thread's state in user mode, also while it is in the kernel. */
struct op_bpf_thread {
	__u64 pc;
	__u64 sp;
	__u64 tp; /* the thread pointer */
	__u32 pid;
};

/* Returns a thread's id in the pid namespace with this inode, or 0 if it is not in there. */
static __always_inline __u32 op_bpf_tid_in(struct task_struct *task, __u32 pid_namespace)
{
	if (IN_FIRST_NAMESPACE || !pid_namespace)
		return BPF_CORE_READ(task, pid);
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	const __u32 innermost = BPF_CORE_READ(pid, level);
	const char *numbers = (const char *)pid + bpf_core_field_offset(pid->numbers);

	for (__u32 level = 1; level <= MAX_PID_LEVEL && level <= innermost; level++) {
		struct upid number;

		if (bpf_probe_read_kernel(&number, sizeof(number),
		                          numbers + level * sizeof(number)))
			break;
		if (BPF_CORE_READ(number.ns, ns.inum) == pid_namespace)
			return number.nr;
	}
	return 0;
}

/* The same for its process. A namespace of 0 is the first one. */
static __always_inline __u32 op_bpf_pid_in(struct task_struct *task, __u32 pid_namespace)
{
	return pid_namespace ? op_bpf_tid_in(BPF_CORE_READ(task, group_leader), pid_namespace)
	                     : task->tgid;
}

/* Fills in all but the pid. Returns false for a thread that has no user mode. */
static __always_inline bool op_bpf_read_thread(struct task_struct *task,
                                               struct op_bpf_thread *thread)
{
	if (!BPF_CORE_READ(task, mm) || task->flags & PF_KTHREAD)
		return false;
	const __u64 *registers = (const __u64 *)bpf_task_pt_regs(task);

	thread->tp = task->thread.THREAD_POINTER;
	return !bpf_probe_read_kernel(&thread->pc, sizeof(__u64), registers + OP_PT_REGS_PC) &&
	       !bpf_probe_read_kernel(&thread->sp, sizeof(__u64), registers + OP_PT_REGS_SP);
}
