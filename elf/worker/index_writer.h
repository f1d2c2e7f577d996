/* Writes an index piece by piece, so that a worker need not hold a piece that it has finished. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Start from the first member. After a failure nothing more is written. */
struct op_index_writer {
	int output;
	uint64_t size; /* so far */
	int failure;   /* -errno */
};

/* The index's strings, which are written as they gather. Start from the first member. */
struct op_index_strings {
	struct op_index_writer *writer;
	struct op_text pending;
	uint32_t written;
};

void op_index_write(struct op_index_writer *writer, const void *bytes, size_t size);
/* Writes the last of a piece, and its padding. */
void op_index_write_last(struct op_index_writer *writer, const void *bytes, size_t size);

/* Where the next string that is appended to `pending` will lie. */
static inline uint32_t op_index_strings_next(const struct op_index_strings *strings)
{
	return strings->written + (uint32_t)strings->pending.size;
}

/* Ends the string that is pending. */
void op_index_strings_end(struct op_index_strings *strings);

/* Explains the -errno of a write of any answer. */
int op_worker_fail_to_write(int failure, struct op_error *err);
