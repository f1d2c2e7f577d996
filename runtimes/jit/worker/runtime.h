/* What a JIT runtime provides to the reader, and how it answers. */
#pragma once

#include "runtimes/jit/protocol.h"
#include "runtimes/jit/worker/memory.h"

/* The answers to one batch. */
struct op_jit_answers {
	uint8_t *bytes;
	size_t capacity;
	size_t size;
	uint32_t question;  /* the index of the one that is being answered */
	uint32_t functions; /* defined since the runtime last forgot */
	size_t name_bytes;  /* that the daemon keeps for those */
};

/* Returns a function's new id, or 0 if there is no room. `file` may be empty. */
uint32_t op_jit_add_function(struct op_jit_answers *answers, const char *name, const char *file);
/*
 * Sets the segment's `question`. There is always room for a question's first; else returns false.
 */
bool op_jit_add_segment(struct op_jit_answers *answers, struct op_jit_segment segment,
                        const struct op_jit_frame *frames);
/* Whether another question may be begun. */
bool op_jit_has_room(const struct op_jit_answers *answers);

/* Reads a word of the stack that follows a question. Returns false if it is outside the copy. */
static inline bool op_jit_stack_word(const struct op_jit_question *question, uint64_t address,
                                     uint64_t *word)
{
	const uint64_t at = address - question->stack_base;

	if (at >= question->stack_size || question->stack_size - at < sizeof(*word))
		return false;
	memcpy(word, (const uint8_t *)(question + 1) + at, sizeof(*word));
	return true;
}

/*
 * Code and methods are read some time after the sample, and their addresses are reused. This is how
 * far what was read can be taken for what was sampled, from the worst to the best.
 */
enum op_jit_trust {
	OP_JIT_DOUBTFUL, /* it must not be named */
	OP_JIT_TIMELY, /* it was seen close to the sample, and is named if the walk bears it out */
	OP_JIT_PROVEN, /* it was seen both before and after the sample */
};

#define OP_JIT_TIMELY_NS (100 * NS_PER_MS)

/* When something was seen with one identity: after its first read, and before its last. */
struct op_jit_seen {
	uint64_t first;
	uint64_t last;
};

static inline enum op_jit_trust op_jit_trust_at(struct op_jit_seen seen, uint64_t time)
{
	if (seen.first <= time && time <= seen.last)
		return OP_JIT_PROVEN;
	return seen.first <= time + OP_JIT_TIMELY_NS && time <= seen.last + OP_JIT_TIMELY_NS
	               ? OP_JIT_TIMELY
	               : OP_JIT_DOUBTFUL;
}

struct op_jit_runtime {
	/*
	 * Returns the runtime's state, or NULL with the status's `state` set. It is called again
	 * for each batch while that is OP_JIT_STARTING. It may set `version` and `ranges`.
	 */
	void *(*attach)(struct op_memory *memory, uint64_t image, struct op_jit_answers *answers,
	                struct op_jit_status *status);
	/*
	 * Every sample of the batch was taken before `now`. It may set `ranges` and `changed_at`.
	 */
	void (*begin_batch)(void *state, uint64_t now, struct op_jit_status *status);
	/* Adds at least one segment. */
	void (*walk)(void *state, const struct op_jit_question *question);
	/* Returns the memory that `forget` would free. */
	size_t (*cached_bytes)(const void *state);
	/* Drops what it has learnt of code and methods, with every function's id. */
	void (*forget)(void *state);
	void (*free)(void *state);
	/* Optional. First sees the main thread's last question in a batch, and adds no segment. */
	void (*preview)(void *state, const struct op_jit_question *question);
};
