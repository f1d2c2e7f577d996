/*
 * The daemon's record of one batch: which samples were asked about, and what the reader answered.
 * A reader may have been taken over by its target, so all of the answer is checked.
 */
#pragma once

#include <sys/queue.h>

#include "base/arena.h"
#include "base/cursor.h"
#include "base/frame.h"
#include "base/table.h"
#include "base/vector.h"
#include "runtimes/jit/protocol.h"

/* The functions that a reader has defined since it last forgot. Its exchanges share them. */
struct op_jit_functions {
	uint32_t owners;
	struct op_arena strings;
	OP_VECTOR(struct op_jit_function) list;
};

struct op_jit_function {
	const char *name;
	const char *file;
	struct op_frame frame; /* the run's; it has no image until it is first needed */
	uint32_t epoch;        /* of the run's methods, when `frame` was made */
};

void op_jit_functions_drop(struct op_jit_functions **variable);

struct op_jit_key {
	uint64_t time;
	uint64_t pc;
	uint64_t sp;
	uint64_t tid;
};

struct op_jit_asked {
	struct op_jit_key key;
	uint32_t first; /* of its segments, once it is answered */
	uint32_t count; /* 0 if the reader had no room for it */
};

struct op_jit_answer {
	struct op_jit_segment segment;
	size_t frames; /* the index of its first */
};

struct op_jit_exchange {
	TAILQ_ENTRY(op_jit_exchange) link;
	uint64_t oldest; /* the times of its samples */
	uint64_t newest;
	size_t question_bytes;
	size_t forgotten_bytes; /* of the functions that only earlier exchanges keep now */
	bool answered;
	OP_VECTOR(struct op_jit_asked) asked;
	struct op_table index;
	struct op_jit_functions *functions;
	OP_VECTOR(struct op_jit_answer) answers;
	OP_VECTOR(struct op_jit_frame) frames;
};

/* Both take an exchange from calloc. */
bool op_jit_exchange_ask(struct op_jit_exchange *exchange, const struct op_jit_key *key);
void op_jit_exchange_free(struct op_jit_exchange *exchange);

/* Returns NULL unless it was asked, and has been or may yet be answered. */
const struct op_jit_asked *op_jit_exchange_find(const struct op_jit_exchange *exchange,
                                                const struct op_jit_key *key);

/*
 * Takes the reader's answers, which may change while they are read. Adds their functions to those
 * in `*functions`, or starts anew, within `max_bytes`. Returns 0, -EPROTO or -ENOMEM.
 */
int op_jit_exchange_answer(struct op_jit_exchange *exchange, const struct op_jit_status *status,
                           const uint8_t *answers, struct op_jit_functions **functions,
                           size_t max_bytes);

static inline size_t op_jit_exchange_bytes(const struct op_jit_exchange *exchange)
{
	return exchange->forgotten_bytes + exchange->asked.count * sizeof(struct op_jit_asked) +
	       exchange->answers.count * sizeof(struct op_jit_answer) +
	       exchange->frames.count * sizeof(struct op_jit_frame);
}
