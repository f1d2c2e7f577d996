/*
 * One run's readers, one for each process with a JIT runtime. Questions gather while samples are
 * unwound, and are sent in rounds; a sample waits until its round is answered. All of it belongs to
 * the run's thread, and none of it blocks.
 */
#pragma once

#include <sys/queue.h>

#include "base/sample.h"
#include "runtimes/jit/protocol.h"
#include "runtimes/methods.h"
#include "runtimes/notes.h"

struct op_jit_reader;

/* Start from zeroes, with `methods` and `notes` set. */
struct op_jit_readers {
	struct op_methods *methods;
	struct op_runtime_notes *notes;
	size_t count;
	LIST_HEAD(, op_jit_reader) running; /* those that have a process, or answers */
	size_t children;
	size_t answer_bytes;
	uint64_t cpu_ns; /* of a confined instance's readers */
	uint64_t sampled_at;
	uint64_t round_at;
	uint64_t looked_to; /* the samples up to this time have been asked about */
	bool missed;        /* since the last round, one was found that had not been */
	bool refused;       /* or one could not be */
	/* The last of each kind, for the next process of the same user. */
	struct {
		struct op_jit_hints hints;
		uint32_t uid;
	} learnt[OP_JIT_KINDS];
};

/*
 * `image` is that of op_jit_setup. Nothing is started before the process is sampled. NULL when out
 * of memory.
 */
struct op_jit_reader *op_jit_reader_new(struct op_jit_readers *readers, enum op_jit_kind kind,
                                        uint32_t pid, uint64_t image);
/* Takes NULL. */
void op_jit_reader_free(struct op_jit_reader *reader);
/* Ends its process, to make room for another; op_jit_reader_prepare restarts it. Takes NULL. */
void op_jit_reader_stop(struct op_jit_reader *reader);
size_t op_jit_reader_bytes(void);

/* Called for each sample of the process, before it is unwound. Returns whether it should wait. */
bool op_jit_reader_prepare(struct op_jit_reader *reader, const struct op_sample *sample);
/* How many processes, sampled after `since`, have a chain of frame pointers that is of no use. */
size_t op_jit_readers_chainless(const struct op_jit_readers *readers, uint64_t since);

/* Takes the answers that have come, and drops those for samples before `horizon`. */
void op_jit_readers_collect(struct op_jit_readers *readers, uint64_t horizon);
/*
 * `waiting` is the time of the oldest sample that waits, or 0. Returns whether a round is due. If
 * so, the caller unwinds the samples behind it that are later than `looked_to`, and then calls
 * op_jit_readers_send.
 */
bool op_jit_readers_begin_round(struct op_jit_readers *readers, uint64_t waiting);
/* `looked_to` is the time up to which every sample has been seen. */
void op_jit_readers_send(struct op_jit_readers *readers, uint64_t looked_to);
/* Returns when to drain again, or UINT64_MAX. `waiting` is as above. */
uint64_t op_jit_readers_due(const struct op_jit_readers *readers, uint64_t waiting);
