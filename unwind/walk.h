/* The state of one unwind. Private to this folder. */
#pragma once

#include "base/goroutine.h"
#include "elf/index_internal.h"
#include "unwind/cut.h"
#include "unwind/unwinder.h"

enum {
	WORD = 8,
	LINE_BYTES = 64,
	FETCHED_AHEAD = 1024,
};

/* At its current frame. */
struct walk {
	const struct op_unwinder *unwinder;
	const struct op_capture *capture;
	uint64_t pc;
	bool exact; /* pc is not a return address */
	/* The user entries of the kernel's call chain. Once `link` is not 0, only they are used. */
	const uint64_t *chain;
	uint32_t chain_count;
	uint32_t link;       /* the entry that the frame pointer leads to */
	uint64_t stack_base; /* the address of the copy */
	uint64_t fetched;    /* how many of its bytes have been prefetched */
	uint64_t missed;     /* the last address to be read that was outside the copy */
	/* The record at which the chain enters the copy, and the entry that it gave; 0 if none. */
	uint64_t first_fp;
	uint32_t first_link;
	bool unchecked; /* no unwind table vouches for the last step */
	bool searched; /* other addresses were looked up, so the last mapping is not to be reused */
	bool skipped;  /* the last step passed over a caller */
	uint32_t outer;   /* an offset in that caller, or 0 */
	bool descheduled; /* a frame had OP_UNWIND_RULE_SCHEDULER */
	uint64_t known;   /* a bit for each of `regs` */
	/* Of the current frame, once they have been needed; or NULL. */
	const struct op_index *calls;
	struct op_cut_evidence seen;
	const struct op_sections *sections; /* NULL once their goroutine has been entered */
	struct op_capture goroutine;        /* takes the place of `capture` then */
	const struct op_capture *other;     /* the one of those two that is not in use, or NULL */
	uint64_t other_base;
	uint64_t
		c_caller; /* above a callback: the goroutine's stack pointer as it called C, or 0 */
	bool c_caller_framed;
	uint64_t regs[OP_REGISTERS];
};

static inline bool read_word(struct walk *walk, uint64_t address, uint64_t *word)
{
	const uint64_t at = address - walk->stack_base;

	if (at >= walk->capture->stack_size || walk->capture->stack_size - at < WORD) {
		walk->missed = address;
		return false;
	}
	memcpy(word, walk->capture->stack + at, WORD);
	return true;
}

/*
 * Prefetches the stack copy. Another CPU wrote it, and each frame's address comes from the one
 * before, so cache misses would not overlap. It is read once, and is not to evict the rules.
 */
static inline void fetch_ahead(struct walk *walk, uint64_t sp)
{
	const uint64_t at = sp - walk->stack_base;
	const uint64_t end = MIN(at + FETCHED_AHEAD, walk->capture->stack_size);
	uint64_t fetched = MAX(walk->fetched, at);

	for (; fetched < end; fetched += LINE_BYTES)
		__builtin_prefetch(walk->capture->stack + fetched, 0, 0);
	walk->fetched = fetched;
}

/* On arm64 a saved return address may be signed, in the bits that no address uses. */
static inline uint64_t strip_signature(const struct walk *walk, uint64_t address)
{
	if (!walk->unwinder->machine->link_register)
		return address;
#ifdef __aarch64__
	register uint64_t lr __asm__("x30") = address;

	__asm__("hint #7" : "+r"(lr)); /* xpaclri, which knows how wide addresses are */
	address = lr;
#endif
	return address & (BIT(48) - 1);
}

static inline bool step_by_chain(struct walk *walk)
{
	if (!walk->link || walk->link >= walk->chain_count)
		return false;
	walk->pc = walk->chain[walk->link++];
	return true;
}

/* Moves to the caller of a frame in `code`, by any means. Returns false if there is none. */
bool op_unwind_step(struct walk *walk, const struct op_unwind_rule *rule,
                    const struct op_unwind_target *code);

/*
 * The fast path of that, for a usual rule above the leaf. It also adds the callers in `code` that
 * have such rules, moves past them, and leaves the last one's in `rule`. On failure it changes
 * nothing.
 */
bool op_unwind_step_while_usual(struct op_unwinder *unwinder, struct walk *walk,
                                const struct op_unwind_target *code,
                                const struct op_unwind_rule **rule, uint64_t *stack_pointers,
                                uint32_t max, struct op_stack_trace *trace);

/*
 * As op_unwind_step, for JIT code, in a space with a `jit_caller`. On failure the walk has not
 * moved.
 */
bool op_unwind_step_over_pushes(struct walk *walk, struct op_unwind_space *space);

/* Returns the sample's goroutine, unless the walk has entered it. Two words of it are there. */
const struct op_goroutine *op_unwind_goroutine(const struct walk *walk);

/* Whether the sample has a copy of a second stack, which holds the address. */
bool op_unwind_other_copy_has(struct walk *walk, uint64_t address);

/* After that, makes it the current one. `link` is the chain's entry for the frame pointer, or 0. */
void op_unwind_swap_copies(struct walk *walk, uint32_t link);

/* Sets `c_caller`, at a frame that has OP_UNWIND_RULE_CALLBACK. */
void op_unwind_note_callback(struct walk *walk, const struct op_unwind_rule *rule,
                             const struct op_unwind_target *code);

/* Moves to `c_caller`: from asmcgocall, or else it `skips` what is left of the C frames. */
bool op_unwind_step_out_of_c(struct walk *walk, bool skips);

/* Whether the frame pointer of generated code may lead past its caller. */
bool op_unwind_may_pass_caller(struct walk *walk, struct op_unwind_space *space,
                               const struct op_frame *frame);

/* Whether the step from a leaf without rules needs the walk's `calls`. */
bool op_unwind_needs_calls(struct walk *walk, const struct op_unwind_target *code);

/* Whether a call that could lead to `callee` ends at `caller`, as far as the index tells. */
bool op_unwind_could_call(const struct op_index *index, const struct op_frame *caller,
                          const struct op_frame *callee);
