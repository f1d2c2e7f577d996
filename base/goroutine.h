/*
 * The stack of a goroutine whose thread has moved to its system stack, as a BPF program copies it
 * into a sample's OP_SECTION_INTERPRETED. That program includes this file too.
 */
#pragma once

#include <stdint.h>

#define OP_GOROUTINE_MAGIC UINT64_C(0x676f726f7574696e)

enum {
	OP_GOROUTINE_BYTES = 24 << 10,
};

/* What differs between Go programs. Both are 0 if they are not known. */
struct op_go_layout {
	int32_t g;     /* the current g, from the thread pointer */
	uint32_t curg; /* the goroutine that an m is running */
};

/* The stack's bytes follow, from `sp` on. */
struct op_goroutine {
	uint64_t magic;
	uint64_t sp; /* these two as the runtime has saved them */
	uint64_t pc;
	uint64_t top;
};
