/*
 * What a source reports: samples, and changes to tasks. These are views: their pointers are
 * borrowed, for the length of the call that passes them.
 */
#pragma once

#include "base/section.h"
#include "base/source_file.h"

enum {
	OP_NUMBERED_COUNTERS = 8,
	/* A slot is a counter, or one of the two IBS units, which number their samples 8 and 9. */
	OP_COUNTER_IBS_FETCH = OP_NUMBERED_COUNTERS,
	OP_COUNTER_IBS_OP,
	OP_COUNTERS,
	OP_MAX_DEPTH = 1024,
	OP_COMM_MAX = 16,
	OP_BUILD_ID_MAX = 20,
};

enum op_sample_flag {
	OP_SAMPLE_KERNEL = 1 << 0,   /* taken in kernel mode */
	OP_SAMPLE_PERIOD = 1 << 1,   /* the period varies, and is worth showing */
	OP_SAMPLE_PRECISE = 1 << 2,  /* from a precise event, so that EXACT has a meaning */
	OP_SAMPLE_EXACT = 1 << 3,    /* pc is the very instruction */
	OP_SAMPLE_RUNNABLE = 1 << 4, /* off-cpu: waiting for a CPU, not blocked */
	OP_SAMPLE_SECTIONS = 1 << 5, /* only in the event buffer: sections follow the sample */
	OP_SAMPLE_SWITCH = 1 << 6,   /* only from the live source: the thread is leaving the CPU */
	OP_SAMPLE_TRACED = 1 << 7, /* with that: BPF took it, so its chain begins in tracing code */
};

/* Where these fields of perf_mem_data_src start; older headers lack the second. */
enum {
	OP_MEM_SNOOP_SHIFT = 19,
	OP_MEM_LVLNUM_SHIFT = 33,
};

/* Returns a data source with only its operation, level and level number left. */
static inline uint64_t op_data_src_level(uint64_t data_src)
{
	const uint64_t operation_and_level = (UINT64_C(1) << OP_MEM_SNOOP_SHIFT) - 1;

	return data_src & (operation_and_level | UINT64_C(0x1f) << OP_MEM_LVLNUM_SHIFT);
}

/* Why a copy of the stack ends where it does. */
enum op_copy_end {
	OP_COPY_FIXED, /* a set number of bytes was asked for */
	OP_COPY_TOP,   /* the stack ends there */
	OP_COPY_LIMIT,
	OP_COPY_UNREADABLE,
	OP_COPY_NO_ROOM, /* in the ring */
};

/* What the kernel captured of the stack. The arrays are aligned to 8 bytes. */
struct op_capture {
	const uint64_t *chain; /* PERF_SAMPLE_CALLCHAIN, with its PERF_CONTEXT_ markers */
	const uint64_t *regs;  /* PERF_SAMPLE_REGS_USER, in the order of the mask's bits */
	const uint8_t *stack;  /* the valid bytes of PERF_SAMPLE_STACK_USER, or BPF's copy */
	uint32_t chain_count;
	uint32_t reg_count;
	uint32_t stack_size;
	uint32_t regs_abi; /* PERF_SAMPLE_REGS_ABI_ */
	uint16_t copy_end; /* enum op_copy_end */
	/* The word before `stack`, or 0. OpenSSL's assembly keeps its frame's address there. */
	uint64_t below_sp;
};

struct op_sample {
	uint64_t time;
	uint64_t pc;
	uint64_t period; /* events that it stands for; always set */
	uint64_t cgroup; /* id; 0 if unknown */
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;
	uint16_t flags; /* enum op_sample_flag */
	uint8_t counter;
	struct op_capture capture;
	struct op_sections *sections; /* NULL or empty for most samples */
};

struct op_build_id {
	uint8_t size; /* 0: none */
	uint8_t bytes[OP_BUILD_ID_MAX];
};

enum op_sideband_kind {
	OP_SIDEBAND_FORK, /* a new thread or process, made by `parent` */
	OP_SIDEBAND_EXIT,
	OP_SIDEBAND_LEFT, /* it was moved out of the run's cgroup; with a `tid` of 0, all threads
	                     were */
	OP_SIDEBAND_COMM, /* renamed to `name` */
	OP_SIDEBAND_EXEC, /* the same, by exec */
	OP_SIDEBAND_ARGUMENTS,  /* ends an `exec`, whose command line starts with `name` */
	OP_MMAP,                /* `name` mapped at `map` */
	OP_SIDEBAND_KERNEL_MAP, /* recordings only: the kernel or a module lies at `map` */
	OP_SIDEBAND_KSYMBOL,    /* kernel code, such as a BPF program, called `name` is at `map` */
	OP_SIDEBAND_KSYMBOL_GONE,
	OP_SIDEBAND_CGROUP, /* the cgroup with id `cgroup` has the path `name` */
	OP_SIDEBAND_SWITCH_IN,
	OP_SIDEBAND_SWITCH_OUT, /* it blocked */
	OP_SIDEBAND_PREEMPTED,
	OP_SIDEBAND_EARLIER_WAIT, /* it is in `wait`, of which there was no record at the time */
	OP_SIDEBAND_SUMMED_WAITS, /* of its time since it last returned, `sum` was spent waiting */
	OP_SIDEBAND_WOKEN,        /* `tid` may run again */
	OP_SIDEBAND_LOST, /* changes were lost before this time: of `pid`, or with 0 of any */
};

/* How a wait's stack was chosen, where not all are taken. All zeroes where they are. */
struct op_wait_draw {
	uint64_t site;    /* the same for the waits that may stand for one another */
	uint64_t pc;      /* in user mode */
	uint32_t odds;    /* it had one chance in so many */
	uint32_t lead_ns; /* what taking its stack cut off its start */
};

/* This and the next may be told more than once. */
struct op_earlier_wait {
	struct op_wait_draw draw;
	uint64_t left_at;
	uint64_t woken_at; /* 0 if it has not been; `left_at` if it was preempted */
};

/* Short waits at one site, none of which was drawn. */
struct op_summed_waits {
	uint64_t until;
	uint32_t index; /* among the sums with that time */
	uint64_t site;
	uint32_t blocked_ns;
	uint32_t runnable_ns;
};

struct op_sideband {
	uint64_t time;
	enum op_sideband_kind kind;
	uint32_t cpu;
	uint32_t pid;
	uint32_t tid;
	union {
		struct {
			uint32_t pid;
			uint32_t tid;
		} parent;
		struct op_mmap {
			uint64_t start;
			uint64_t size;
			uint64_t offset;
			/* A file is known by build id, or else by these four; all may be 0. */
			uint64_t inode;
			uint64_t generation;
			uint32_t major;
			uint32_t minor;
			struct op_build_id build_id;
			bool executable;
			/* Only from /proc: where the start of its file is mapped, or 0. */
			uint64_t header;
		} map;
		struct {
			uint64_t inode; /* of the program */
			struct op_process_user user;
		} exec;
		uint64_t cgroup;
		struct op_wait_draw draw; /* of a thread that blocked or was preempted */
		struct op_earlier_wait wait;
		struct op_summed_waits sum;
	};
	const char *name; /* never NULL */
};

static inline bool op_sideband_is_scheduling(const struct op_sideband *sideband)
{
	return sideband->kind >= OP_SIDEBAND_SWITCH_IN && sideband->kind <= OP_SIDEBAND_WOKEN;
}
