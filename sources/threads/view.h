/* A thread as the kernel shows it at one moment, without stopping it. */
#pragma once

#include "base/sample.h"

enum {
	OP_VIEW_REGISTERS = 33,
	OP_VIEW_ARGUMENTS = 4,
};

enum op_known_registers {
	OP_REGISTERS_NONE,
	OP_REGISTERS_SP_AND_PC,
	OP_REGISTERS_ALL,
};

struct op_thread_view {
	uint32_t tid;
	uint32_t inner_tid; /* these two in its own pid namespace */
	uint32_t inner_pid;
	uint32_t cpu;
	char comm[OP_COMM_MAX];
	char state;  /* the letter that ps shows */
	bool on_cpu; /* it is or may be, so its registers and kernel frames are not known */
	bool realtime;
	bool is_32_bit;
	bool refused;    /* /proc would not tell its system call and registers */
	int32_t syscall; /* -1 if it is in none, or that is not known */
	uint64_t arguments[OP_VIEW_ARGUMENTS];
	uint64_t switches; /* how often it has left a CPU */
	uint64_t cgroup;   /* the id that its samples have; 0 if it is not known */
	enum op_known_registers known;
	uint64_t pc; /* in user mode, like the rest */
	uint64_t sp;
	uint64_t registers[OP_VIEW_REGISTERS]; /* by perf's numbers */
	uint64_t thread_pointer;               /* these two are 0 if they are not known */
	uint64_t main_stack_top;
	/* Its kernel frames, innermost first: return addresses, or else names, a line each. */
	uint32_t kernel_count;
	const uint64_t *kernel;
	const char *kernel_names; /* may be NULL */
};

/*
 * The view's pointers last for the call. A result other than 0 ends the reading, and is returned.
 */
typedef int op_thread_visitor(void *context, const struct op_thread_view *view);

/* A tid of 0 stands for all the threads of the process. */
struct op_thread_choice {
	uint32_t pid;
	uint32_t tid;
	bool switches_only; /* no more is needed than `state`, `on_cpu` and `switches` */
};

/* Sets `pc` and `sp`, also among the registers. */
void op_thread_view_place(struct op_thread_view *view, uint64_t pc, uint64_t sp);
