/* What the BPF programs and the daemon agree on. It is compiled for both. */
#pragma once

#include <linux/types.h>

/* Starts each record's raw data. No timestamp has these high bits. */
#define OP_BPF_MAGIC 0xb9f0ffffU
/* The config2 of a run's clocks, which no pointer or small number equals. */
#define OP_BPF_TIMER_TAG(number) (0xb9f0b9f000000000ULL | (number))

enum {
	OP_BPF_STACK_BYTES = 256 << 10, /* the most that is copied of a stack */
	OP_BPF_CHUNK_BYTES = 60 << 10,  /* of one record, whose size has 16 bits */
	OP_BPF_WALK_BYTES = 26 << 10,
	OP_BPF_WALK_SLACK = 1 << 10, /* lets the verifier see that a write stays in bounds */
	OP_BPF_WALK_SCRATCH = 4 << 10,
	OP_BPF_PROCESS_BYTES = 2 << 10, /* the largest OP_WALKER_PROCESS */
	OP_BPF_BYSTANDER_BITS = 1 << 18,
	OP_BPF_WAIT_SLOTS = 1 << 14,
};

/*
 * Where a program runs for a sample. The kernel runs none of an event's own inside another one, or
 * inside a system call on a map, and then drops the sample. So that place is the last choice.
 */
enum op_bpf_hook {
	OP_BPF_AT_OVERFLOW,
	OP_BPF_AT_TIMER, /* a clock's, on the tracepoint just before its handler */
	OP_BPF_AT_UPROBE,
	OP_BPF_AT_SWITCH, /* sched_switch, where the program itself has a wait's sample written */
	OP_BPF_AT_TRACEPOINT, /* the only one whose records follow their sample */
	OP_BPF_HOOKS,
};

/* Constant once a program is loaded, so that the verifier drops the code that it rules out. */
struct op_bpf_config {
	__u32 pid_namespace; /* the inode of the daemon's; 0 if it is the first */
	__u32 cpu_end;
	__u32 copies_stacks;
	__u32 innermost_bytes; /* to copy of a stack that is over OP_BPF_STACK_BYTES */
	__u32 has_bystanders;
	__u32 draws_waits; /* not every context switch has a sample */
	__u32 hook;        /* enum op_bpf_hook */
	__u32 timer_tag;   /* tells this run's clocks from others */
	__u64 ibs_types;   /* as bits, modulo 64: the types of PMU whose samples are precise */
	__u64 cgroup;      /* its id */
};

/* What the daemon changes during a run, through shared memory. */
struct op_bpf_controls {
	__u64 guessed_bytes; /* to copy of a stack whose top is not known */
	/* By a pid's low bits: processes that are sampled only because whole CPUs are. */
	__u64 bystanders[OP_BPF_BYSTANDER_BITS / 64];
};

/* One CPU's counts, in shared memory and in a cache line of their own. */
struct op_bpf_cpu {
	__u64 refused;   /* records that the ring had no room for */
	__u64 overflows; /* that the program saw */
	__u64 gaps;      /* times that one of these did not follow the last directly */
	__u64 dropped;   /* the overflows in those gaps */
	__u64 ring;      /* its address in the kernel, once it has been looked up */
	__u64 ring_head; /* when the last hit of a tracepoint was over */
	__u64 walkers;   /* threads that are at a uprobe, where they can be preempted */
	__u64 padding;
};

enum op_bpf_record_kind {
	OP_BPF_RECORD_STACK,
	OP_BPF_RECORD_WALK,
	/* Precedes a context switch. `sp` is its site, `wanted` its odds, and `end` 1 if drawn. */
	OP_BPF_RECORD_WAIT,
	OP_BPF_RECORD_GOROUTINE, /* a walk that follows it takes its place */
	/* Ends the records of a tracepoint's hit. `sp` is the ring's head after the hit before. */
	OP_BPF_RECORD_HIT,
	OP_BPF_RECORD_SCHEDULING, /* see scheduler_abi.h */
};

/* Why no more of a stack was wanted. */
enum op_bpf_stack_end {
	OP_BPF_END_TOP,
	OP_BPF_END_LIMIT,
	OP_BPF_END_GUESS,
	OP_BPF_END_RING,
};

/* The raw data of a BPF_OUTPUT sample, with the kernel's size in front. `size` bytes follow. */
struct op_bpf_record {
	__u32 raw_size;
	__u32 magic;
	__u64 pc; /* the thread's, in user mode */
	__u64 sp;
	__u64 below_sp; /* as in op_capture */
	__u32 size;
	__u32 offset; /* from sp */
	__u32 wanted; /* of the whole stack */
	__u16 kind;   /* enum op_bpf_record_kind */
	__u8 end;     /* enum op_bpf_stack_end */
	__u8 hook;    /* enum op_bpf_hook */
};
