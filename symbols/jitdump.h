/*
 * Parses perf's jitdump format, in which a JIT logs each piece of code with the time of its birth.
 */
#pragma once

#include "symbols/perf_map_table.h"

/* Start from { 0 }. */
struct op_jitdump {
	uint64_t offset; /* of the next record; 0 until the header has been read */
	bool has_clock;  /* its timestamps are of CLOCK_MONOTONIC */
	bool lags;       /* a record has reached the file long after it was made */
	OP_VECTOR(struct op_jitdump_load {
		uint64_t index;
		uint64_t entry;
	})
	loads; /* by rising index, for the records that move code */
};

/* What the reader knows of a stretch of the file. */
struct op_jitdump_chunk {
	struct op_cursor bytes; /* from `offset` on */
	uint64_t file_size;
	struct op_moment written; /* when it reached the file */
	uint64_t started;         /* when the process did */
};

/*
 * Adds the records that are whole in the file and whose names lie in the chunk, and moves `offset`
 * past them. Returns 0, -EINVAL if the file is damaged from there on, or -ENOMEM.
 */
int op_jitdump_parse(struct op_jitdump *dump, struct op_jitdump_chunk chunk,
                     struct op_perf_map_table *map);

static inline size_t op_jitdump_bytes(const struct op_jitdump *dump)
{
	return dump->loads.capacity * sizeof(*dump->loads.items);
}

void op_jitdump_free(struct op_jitdump *dump);
