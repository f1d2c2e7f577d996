/* Finds all the code that a direct call can lead to without another call. */
#pragma once

#include "elf/worker/x86_frames.h"

/* Start from the first three members. */
struct op_callees {
	const struct op_elf *image;
	const struct op_eh_frame *frames;
	const struct op_x86_frames *derived;
	OP_VECTOR(struct op_callee) found;
	struct op_table closed; /* those of x86-64's FDEs, by their offset */
	struct op_map others;   /* by a call's target: one more than the index */
	uint64_t scanned;       /* bytes, of which hostile code could ask for too many */
	bool failed;            /* for want of memory */
};

/* The first that is found. It stands for all whose code may jump to another function. */
#define OP_CALLEE_UNKNOWN 0

/* Comes first. */
void op_callees_prepare(struct op_callees *callees);
void op_callees_free(struct op_callees *callees);

/* Returns an index into `found`. */
uint32_t op_callee_at(struct op_callees *callees, uint64_t target);

static inline bool op_arm64_is_direct_call(uint32_t word)
{
	return word >> 26 == 0x25;
}

/* blr, and its forms that authenticate the address. */
static inline bool op_arm64_is_indirect_call(uint32_t word)
{
	return (word & 0xfefff000) == 0xd63f0000;
}

/* Returns the distance in bytes that a branch has in `bits` bits, from bit `low` on. */
static inline int64_t op_arm64_distance(uint32_t word, unsigned low, unsigned bits)
{
	return (int64_t)((int32_t)(word << (32 - low - bits)) >> (32 - bits)) * 4;
}
