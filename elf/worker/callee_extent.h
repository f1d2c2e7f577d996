/* Finds all the code that a direct call can lead to without another call. */
#pragma once

#include "elf/worker/x86_frames.h"

/* Start from the first three members. */
struct op_callees {
	const struct op_elf *image;
	const struct op_eh_frame *frames;
	const struct op_x86_frames *derived;
	struct op_table closed; /* x86-64's FDEs whose code leads nowhere else, by their offset */
	struct op_map ends;     /* by an arm64 callee's offset */
	uint64_t scanned;       /* bytes, of which hostile code could ask for too many */
	bool failed;            /* for want of memory */
};

/* Comes first. */
void op_callees_prepare(struct op_callees *callees);
void op_callees_free(struct op_callees *callees);

/* Sets the call's `first` and `end`, unless the code at `target` may jump to another function. */
void op_callee_extent(struct op_callees *callees, uint64_t target, struct op_call_site *call);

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
