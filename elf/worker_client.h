/* Runs one call in a worker of its own. For the files of elf/, and their tests. */
#pragma once

#include "base/cpu_share.h"
#include "base/text.h"
#include "elf/answer_pool.h"
#include "elf/index.h"
#include "elf/worker_protocol.h"

/* Workers for files of this size take turns, as do those that read DWARF. */
#define OP_LARGE_FILE_BYTES (8 * MIB)

struct op_worker_call {
	enum op_worker_kind kind;
	uint32_t contents;
	struct op_index_files files;
	const struct op_text *args; /* or NULL */
};

int op_indexer_run(struct op_indexer *indexer, const struct op_worker_call *call,
                   struct op_answer *answer, struct op_error *err);

/* Returns a number that it has not returned before; never 0. */
uint64_t op_indexer_serial(struct op_indexer *indexer);

/* Replaces the default limits, before the first call. */
void op_indexer_limit(struct op_indexer *indexer, struct op_worker_limits limits);
/*
 * Has calls wait until fewer than `max_workers` run, and the time that workers have lived fits the
 * share. Called before the first call.
 */
void op_indexer_ration(struct op_indexer *indexer, uint32_t max_workers, struct op_cpu_share share);
/*
 * For a while, lets the workers for large files run all at once, and not in turns. It takes no
 * lock, so a worker that is about to wait may miss it.
 */
void op_indexer_hurry(struct op_indexer *indexer);
/* Returns how often calls have had to wait for the share. */
uint64_t op_indexer_throttled(struct op_indexer *indexer);
