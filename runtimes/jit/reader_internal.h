/* The inside of an op_jit_reader. For the files of this folder. */
#pragma once

#include "runtimes/jit/child.h"
#include "runtimes/jit/exchange.h"
#include "runtimes/jit/kinds.h"
#include "runtimes/jit/readers.h"

enum op_reader_phase {
	OP_READER_NONE,
	OP_READER_STARTING,
	OP_READER_BUSY, /* a message has had no reply yet */
	OP_READER_FREE,
	OP_READER_FAILED, /* the runtime's code is left to perf maps and frame pointers */
};

struct op_jit_reader {
	struct op_jit_readers *readers;
	LIST_ENTRY(op_jit_reader) link;
	bool listed;
	bool introduced;  /* the child has replied once */
	bool needs_chain; /* one of its stacks is not a thread's own, or is too deep to copy */
	enum op_jit_kind kind;
	enum op_reader_phase phase;
	uint32_t pid;
	uint64_t image;
	uint64_t since; /* in this phase */
	uint64_t retry_at;
	uint64_t sampled_at;
	uint64_t changed_at; /* as in op_jit_status */
	uint64_t fill_ns;    /* the longest round that its questions leave room for */
	uint64_t cpu_ns;
	size_t charged;
	struct op_jit_child *child;
	struct op_jit_range ranges[OP_JIT_RANGES];
	struct op_chunk_layout chunks;
	struct op_jit_process captured; /* what the BPF program has been told */
	struct op_jit_functions *functions;
	struct op_jit_exchange *open; /* being gathered or, while busy, being answered; or NULL */
	TAILQ_HEAD(, op_jit_exchange) answered;
};

/* A target that is swapped out or stalled holds up a run's samples once, for this long. */
static inline bool op_jit_reader_is_late(const struct op_jit_reader *reader)
{
	return (reader->phase == OP_READER_STARTING || reader->phase == OP_READER_BUSY) &&
	       op_now() - reader->since > NS_PER_SEC;
}
