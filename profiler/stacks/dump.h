/* A thread dump: the threads of some processes with their frames, before these have names. */
#pragma once

#include "base/arena.h"
#include "base/frame.h"
#include "base/table.h"
#include "base/vector.h"
#include "profiler/stacks/mutex.h"
#include "runtimes/notes.h"

/* What a thread's stack lacks, beside what its frames tell. */
enum op_dump_gap {
	OP_GAP_NONE,
	OP_GAP_REFUSED,
	OP_GAP_STALLED,
	OP_GAP_NO_ROOM,
	OP_GAP_NO_WALKER,
	OP_GAP_FEW_REGISTERS,
	OP_GAP_NOT_CAUGHT,
	OP_GAPS,
};

struct op_dumped_thread {
	uint32_t process; /* its pid in the daemon's namespace, which is never shown */
	uint32_t pid;     /* these two as the reader is to see them */
	uint32_t tid;
	uint32_t inner_tid;
	char comm[OP_COMM_MAX];
	char state;
	bool is_32_bit;
	bool moved;
	bool simultaneous;
	bool on_futex;
	int32_t syscall;
	struct op_mutex_wait mutex;
	enum op_dump_gap gap;
	uint32_t stack; /* an index */
};

struct op_dumped_stack {
	size_t first; /* among the dump's frames */
	uint32_t count;
	const char *kernel_names; /* of frames that come before these, a line each; never NULL */
};

/* Start from zeroes with `max_bytes` set. A process's threads are together. */
struct op_dump {
	size_t max_bytes;
	OP_VECTOR(struct op_dumped_thread) threads;
	OP_VECTOR(struct op_dumped_stack) stacks;
	OP_VECTOR(struct op_frame) frames; /* each holds its image */
	struct op_table stack_ids;
	struct op_arena strings;
	struct op_runtime_notes notes;
};

/* Sets the thread's `stack`. Returns 0, -ENOMEM, or -EDQUOT past `max_bytes`. */
int op_dump_add(struct op_dump *dump, struct op_dumped_thread thread, const char *kernel_names,
                const struct op_stack_trace *trace);
void op_dump_free(struct op_dump *dump);
