/* What the task iterator writes for each thread. It is compiled for BPF and for the daemon. */
#pragma once

#include <linux/types.h>

enum {
	OP_ITERATED_KERNEL_FRAMES = 127,
	OP_ITERATED_REGISTERS = 36,
};

struct op_iterated_thread {
	__u32 tid;
	__u32 inner_tid;
	__u32 inner_pid;
	__u32 cpu;
	__u32 state; /* the task's state and exit_state together */
	__u32 policy;
	__u16 on_cpu;
	__u16 has_registers;
	__u32 kernel_count;
	char comm[16];
	__u64 switches;
	__u64 cgroup;
	__u64 thread_pointer;
	__u64 start_stack;
	__u64 pt_regs[OP_ITERATED_REGISTERS];
	__u64 kernel[OP_ITERATED_KERNEL_FRAMES];
};
