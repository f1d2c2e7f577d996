/*
 * The records of `perf record -z`. Its COMPRESSED records are pieces of one zstd stream, which can
 * only be read from its start, so what they hold is kept in a file in memory.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

/* Start from { .fd = -1 }. */
struct op_inflated {
	int fd;
	uint64_t size;
	void *stream;
};

bool op_is_compressed_record(uint32_t type);
/* Appends what one such record holds, which may end in the midst of another record. */
int op_inflate(struct op_inflated *inflated, struct op_cursor record, struct op_error *err);
/* Frees all but the file. */
void op_inflate_end(struct op_inflated *inflated);
