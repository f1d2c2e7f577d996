/* The inside of an op_index, for the files that look things up in it. */
#pragma once

#include "base/table.h"
#include "elf/index_format.h"
#include "elf/worker_client.h"

struct op_ranges {
	const struct op_named_range *items;
	uint32_t count;
};

/* The limit of each arena of a memo, so that lines cannot crowd out demangled names. */
#define OP_INDEX_MEMO_MAX (64 * MIB)

/*
 * What workers have answered since the index was built. It is the one part of an index that
 * changes.
 */
struct op_index_memo {
	pthread_mutex_t lock;
	struct op_map demangled;       /* by the mangled name's offset in the index's strings */
	struct op_arena strings;       /* the values of `demangled` */
	struct op_map locations;       /* by file offset */
	struct op_map source_strings;  /* the names of files and inlined functions, by their hash */
	struct op_arena source_values; /* the values of those two, and the census */
	const void *census;            /* see struct op_locate_args */
	uint32_t census_count;
	bool has_census;
	struct op_index_meter meter;   /* with no function, only OP_INDEX_MEMO_MAX holds */
	int failures[OP_WORKER_KINDS]; /* the -errno of each kind of job that ran into a limit */
};

struct op_index {
	struct op_unwind_table rows;
	struct op_call_table calls;
	struct op_ranges functions;
	struct op_ranges objects;
	const char *strings;
	uint32_t string_bytes;
	struct op_index_info info;
	struct op_answer answer;
	struct op_index_memo *memo;
};

/*
 * Checks every byte that a look-up does not check, and makes an index that borrows `bytes`, which
 * are aligned to 8.
 */
int op_index_load(const uint8_t *bytes, size_t size, uint64_t serial, struct op_index **index,
                  struct op_error *err);

/*
 * Copies a value into one of the memo's arenas and maps `key` to it, under the memo's lock. Returns
 * the copy, or NULL with errno EDQUOT past a limit and ENOMEM when out of memory.
 */
const void *op_memo_put(struct op_index_memo *memo, struct op_map *map, uint64_t key,
                        struct op_arena *arena, const void *value, size_t size);
/* Returns 0 or -errno. A file that ran into a worker's limits is not tried again. */
int op_memo_call(struct op_indexer *indexer, struct op_index_memo *memo,
                 const struct op_worker_call *call, struct op_answer *answer);

/* A return address is named after the call, which ends before it. */
static inline uint64_t op_frame_code_offset(const struct op_frame *frame)
{
	return frame->offset - (frame->role == OP_FRAME_RETURN);
}

const struct op_named_range *op_ranges_find(struct op_ranges ranges, uint64_t offset);

/* Returns NULL before the first row. */
const struct op_unwind_rule *op_unwind_table_find(const struct op_unwind_table *rows,
                                                  uint32_t offset);
/* Returns NULL unless a call ends at this offset. */
const struct op_callee *op_call_table_find(const struct op_call_table *calls, uint64_t after);
