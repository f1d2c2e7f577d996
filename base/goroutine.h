/*
 * The stack that a thread of Go has left, as a BPF program copies it into a sample's
 * OP_SECTION_INTERPRETED: its goroutine's or, in a callback from C, its system stack. That program
 * includes this file too.
 */
#pragma once

#include <stdint.h>

#define OP_GOROUTINE_MAGIC UINT64_C(0x676f726f7574696e)

enum {
	OP_GOROUTINE_BYTES = 24 << 10,
	OP_GO_CALLBACK_LOCALS = 24, /* the bytes below cgocallback's frame record, on x86-64 */
};

/* The stack's bytes follow, from `sp` on. */
struct op_goroutine {
	uint64_t magic;
	uint64_t sp; /* these three as the runtime has saved them */
	uint64_t pc; /* 0 if it has saved none; `sp` is then only where the copy starts */
	uint64_t lr;
	uint64_t top;
	uint64_t system_sp; /* on arm64: where the switch has put the stack pointer */
};
