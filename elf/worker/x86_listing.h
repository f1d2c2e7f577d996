/* The instructions of the x86-64 code that has no call frame program, and where functions start. */
#pragma once

#include "elf/worker/eh_frame.h"
#include "elf/worker/symtab.h"
#include "elf/worker/x86_effect.h"

/* The values of a step's `target` that are not a step's index. */
#define OP_X86_ELSEWHERE UINT32_MAX
#define OP_X86_FUNCTION (UINT32_MAX - 1) /* the start of one that is not listed */

enum op_x86_mark {
	OP_X86_ENTRY = 1 << 0,  /* it is called, or has a function's symbol */
	OP_X86_LIKELY = 1 << 1, /* its address is taken, or it looks like a prologue */
	OP_X86_START = 1 << 2,  /* the program's entry point */
	OP_X86_LAST = 1 << 3,   /* the next step does not follow it in the file */
	OP_X86_NO_RETURN = 1 << 4,
};

struct op_x86_step {
	uint32_t offset;
	uint32_t target; /* of a direct call, branch or jump */
	struct op_x86_effect effect;
	uint8_t marks;
};

/* Sorted. Start from { 0 }, and free `items`. */
struct op_x86_listing {
	struct op_x86_step *items;
	size_t count;
	size_t capacity;
};

/* Code that has no FDE, by file offset. */
struct op_gap {
	uint64_t offset;
	uint64_t end;
};

/* Sorted. Start from { 0 }, and free `items`. */
struct op_gaps {
	struct op_gap *items;
	size_t count;
	size_t capacity;
	uint64_t bytes;
	bool in_full; /* they are to be decoded up to a far higher limit */
};

/* About what the compiler's start-up code, which every file has, leaves undescribed. */
#define OP_GAP_BYTES_USUAL 256

/* For any machine. Padding and the linker's stubs are left out. False when out of memory. */
bool op_gaps_find(struct op_gaps *gaps, const struct op_elf *image,
                  const struct op_eh_frame *frames);

/* Whether some are decoded only `in_full`. */
bool op_gaps_are_large(const struct op_gaps *gaps);

/* Decodes the gaps, up to a limit; without the decoder, none. False when out of memory. */
bool op_x86_listing_make(struct op_x86_listing *listing, const struct op_elf *image,
                         const struct op_eh_frame *frames, const struct op_gaps *gaps,
                         struct op_symbol_walk symbols);

/* Returns the index of the step at an offset, or OP_X86_ELSEWHERE. */
uint32_t op_x86_listing_find(const struct op_x86_listing *listing, uint64_t offset);

static inline bool op_x86_is_call(const struct op_x86_step *step)
{
	return step->effect.action == OP_X86_CALL || step->effect.action == OP_X86_INDIRECT_CALL;
}

static inline bool op_x86_falls_through(const struct op_x86_step *step)
{
	return step->effect.action < OP_X86_JUMP &&
	       !(step->marks & (OP_X86_LAST | OP_X86_NO_RETURN));
}

/* Returns the first step from `index` on that is not padding, or the last of some padding. */
static inline size_t op_x86_skip_padding(const struct op_x86_listing *listing, size_t index)
{
	const size_t last = index + 64;

	while (listing->items[index].effect.action == OP_X86_PADDING && index < last &&
	       op_x86_falls_through(&listing->items[index]))
		index++;
	return index;
}

/* Whether a function could start at this step, by what comes before it. */
static inline bool op_x86_starts_block(const struct op_x86_listing *listing, size_t index)
{
	const struct op_x86_step *before = index ? &listing->items[index - 1] : NULL;

	return !before || !op_x86_falls_through(before) || op_x86_is_call(before) ||
	       before->effect.action == OP_X86_PADDING;
}
