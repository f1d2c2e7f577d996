/*
 * What a BPF program adds to a JIT runtime's sample, as its OP_SECTION_INTERPRETED. That program
 * includes this file too.
 */
#pragma once

#include <stdint.h>

#define OP_JIT_CAPTURE_MAGIC UINT64_C(0x6a69747374616b31)

enum {
	OP_JIT_CAPTURED_REGISTERS = 17,
	OP_JIT_LEAF_BYTES = 4 << 10, /* the most that is copied for the innermost frame alone */
};

/* How a JVM's thread leads to the frames that its virtual thread has left in the heap. */
struct op_chunk_layout {
	uint64_t code_start; /* in this code, r15 is the JavaThread */
	uint64_t code_end;
	uint64_t heap_base;
	uint16_t shift;
	uint16_t is_narrow; /* references in the heap have 32 bits */
	/* Offsets. `entry` is 0 while none is known. */
	uint32_t entry;        /* in a JavaThread: its ContinuationEntry */
	uint32_t continuation; /* in that */
	uint32_t tail;         /* in a Continuation: its newest StackChunk */
	uint32_t parent;
	uint32_t size;
	uint32_t sp;
	uint32_t bottom;
	uint32_t stack;
	uint32_t bottom_is_from_end; /* as in JDK 21 */
};

enum op_jit_copy {
	OP_JIT_COPY_NONE, /* the sample has registers and a stack of its own */
	OP_JIT_COPY_LEAF,
	OP_JIT_COPY_STACK,
};

/* The program's description of a process. */
struct op_jit_process {
	struct op_chunk_layout chunks;
	uint64_t copy; /* enum op_jit_copy */
};

/* The stack follows, from its pointer on, and then an op_frozen. Either may have the size 0. */
struct op_jit_capture {
	uint64_t magic;
	uint32_t stack_size;
	uint32_t frozen_size;
	uint64_t regs[OP_JIT_CAPTURED_REGISTERS]; /* as in a sample with op_unwind_regs_mask */
};

/* A virtual thread's chunks follow, the newest first. Empty ones are left out. */
struct op_frozen {
	uint64_t entry; /* the address of its ContinuationEntry, on the carrier's stack */
	uint64_t is_whole;
};

/* The words follow, from the return address and rbp that lie below its top frame. */
struct op_frozen_chunk {
	uint32_t words;
	uint32_t bottom; /* where its frames end, as an index of those words */
};
