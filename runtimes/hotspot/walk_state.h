/* The state of one walk, and its smallest steps. Private to this folder. */
#pragma once

#include "runtimes/hotspot/interpreter.h"
#include "runtimes/hotspot/routines.h"
#include "runtimes/hotspot/sites.h"

enum {
	WORD = 8,
	MAX_STUB_FRAME = 8192,
	MAX_FRAME = 1 << 20,
};

/* How a frame's pc came about. */
enum arrival {
	INTERRUPTED,
	FROM_JAVA,   /* a return address of Java code, which is always at a safepoint */
	FROM_NATIVE, /* one of native code or a stub, which need not be */
	FROM_ANCHOR, /* the JVM noted it as it left Java code */
};

struct frame {
	uint64_t pc;
	uint64_t sp;
	uint64_t fp;
	enum arrival arrival;
};

struct walk {
	struct op_hotspot *vm;
	const struct op_jit_question *question;
	struct frame frame;
	struct frame start; /* of the segment */
	struct op_jit_segment segment;
	uint32_t steps;
	uint32_t max;       /* frames that may still be sent */
	uint32_t count;     /* found in this segment; those past `max` are only checked */
	uint32_t confirmed; /* of those, the ones whose caller was found */
	uint32_t first;     /* and the ones of the innermost machine frame */
	struct op_jit_frame frames[OP_JIT_FRAMES_MAX];
	uint8_t trust[OP_JIT_FRAMES_MAX];
};

/* Ends the segment. Returns false. */
static inline bool end_with(struct walk *walk, enum op_jit_outcome outcome)
{
	if (outcome != OP_JIT_CALLER && outcome != OP_JIT_COPY_ENDED && walk->vm->memory->exited)
		outcome = OP_JIT_EXITED;
	walk->segment.end = (uint16_t)outcome;
	return false;
}

static inline bool load(struct walk *walk, uint64_t address, uint64_t *word)
{
	if (op_jit_stack_word(walk->question, address, word))
		return true;
	walk->segment.missed = address;
	return end_with(walk, address - walk->frame.sp < MAX_FRAME ? OP_JIT_COPY_ENDED
	                                                           : OP_JIT_BAD_FRAME);
}

static inline uint64_t peek(const struct walk *walk, uint64_t address)
{
	uint64_t word = 0;

	op_jit_stack_word(walk->question, address, &word);
	return word;
}

/* Returns 0 for a register that is not known, as all but a few are above the leaf. */
static inline uint64_t register_of(const struct walk *walk, uint8_t reg)
{
	return walk->frame.arrival == INTERRUPTED && walk->question->known >> reg & 1
	               ? walk->question->regs[reg]
	               : 0;
}

static inline void add_frame(struct walk *walk, struct op_jit_frame frame, enum op_jit_trust trust)
{
	if (walk->count < walk->max) {
		walk->frames[walk->count] =
			frame.function ? frame : (struct op_jit_frame){ 0, OP_JIT_NO_ROOM };
		walk->trust[walk->count] = (uint8_t)trust;
	}
	walk->count++;
}

static inline void add_site(struct walk *walk, const struct op_site *site)
{
	const enum op_jit_trust trust = op_blob_trust(site->blob, walk->question->time);

	for (uint32_t i = 0; i < site->count; i++)
		add_frame(walk, site->frames[i], MIN(trust, site->trust));
}

static inline const struct op_site *site_at(const struct walk *walk, uint64_t pc, bool exact)
{
	return op_hotspot_site(walk->vm, pc, exact, walk->question->time);
}

static inline bool move_to(struct walk *walk, struct frame caller)
{
	/* Only an interrupted frame can have taken its return address off the stack. */
	if (caller.sp + (walk->frame.arrival == INTERRUPTED ? MAX_STUB_FRAME : 0) <=
	            walk->frame.sp ||
	    caller.sp % WORD)
		return end_with(walk, OP_JIT_BAD_FRAME);
	walk->frame = caller;
	return true;
}

static inline struct op_cursor frozen_of(const struct walk *walk)
{
	const struct op_jit_question *question = walk->question;

	return op_cursor_over((const uint8_t *)(question + 1) + question->stack_size,
	                      question->frozen_size);
}

static inline bool step_by_shape(struct walk *walk, struct op_frame_shape shape,
                                 enum arrival arrival)
{
	const uint64_t slot = walk->frame.sp + shape.return_at;
	struct frame caller = { .sp = slot + WORD, .fp = walk->frame.fp, .arrival = arrival };

	return load(walk, slot, &caller.pc) &&
	       (!shape.fp_saved || load(walk, slot - WORD, &caller.fp)) && move_to(walk, caller);
}

static inline bool is_deopt_handler(const struct op_blob *blob, uint64_t pc)
{
	return pc == blob->deopt_handlers[0] || pc == blob->deopt_handlers[1];
}

/* Only a stub that is running is shown: as a caller it is plumbing. */
static inline void add_stub(struct walk *walk, struct op_blob *blob, uint64_t entry)
{
	if (walk->frame.arrival == INTERRUPTED)
		add_frame(walk,
		          (struct op_jit_frame){ op_hotspot_stub_function(walk->vm, blob, entry) },
		          op_blob_trust(blob, walk->question->time));
}
