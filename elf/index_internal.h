/* The inside of an op_index, for the files that look things up in it. */
#pragma once

#include "base/table.h"
#include "elf/index_format.h"
#include "elf/worker_client.h"

struct op_ranges {
	const struct op_named_range *items;
	uint32_t count;
};

struct op_source_line {
	const char *file; /* NULL if the address has no line */
	uint32_t number;
};

/* The limit of each arena of a memo, so that lines cannot crowd out demangled names. */
#define OP_INDEX_MEMO_MAX (64 * MIB)

/*
 * What workers have answered since the index was built. It is the one part of an index that
 * changes.
 */
struct op_index_memo {
	pthread_mutex_t lock;
	struct op_map demangled;     /* by the mangled name's offset in the index's strings */
	struct op_arena strings;     /* the values of `demangled` */
	struct op_map lines;         /* op_source_line by file offset */
	struct op_map files;         /* source files' names by their hash */
	struct op_arena line_values; /* the values of `lines` and `files` */
	struct op_index_meter meter; /* with no function, only OP_INDEX_MEMO_MAX holds */
	uint32_t failed_kinds;       /* a bit for each op_worker_kind that ran into a limit */
};

struct op_index {
	struct op_unwind_table rows;
	struct op_ranges functions;
	struct op_ranges objects;
	const char *strings;
	uint32_t string_bytes;
	struct op_index_info info;
	struct op_answer answer;
	struct op_index_memo *memo;
};

/*
 * Checks every byte that a look-up relies on, and makes an index that borrows `bytes`, which are
 * aligned to 8.
 */
int op_index_load(const uint8_t *bytes, size_t size, uint64_t serial, struct op_index **index,
                  struct op_error *err);

const struct op_named_range *op_ranges_find(struct op_ranges ranges, uint64_t offset);

/*
 * Prepares a table for op_unwind_table_find; the caller frees `before`. Returns false when out of
 * memory.
 */
bool op_unwind_table_divide(struct op_unwind_table *rows);
/* Returns NULL before the first row. */
const struct op_unwind_rule *op_unwind_table_find(const struct op_unwind_table *rows,
                                                  uint32_t offset);
