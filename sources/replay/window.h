/*
 * A piece of a recording in memory. The file is read, not mapped, so that one that shrinks or
 * whose disk fails gives an error rather than SIGBUS.
 */
#pragma once

#include <linux/perf_event.h>

#include "base/cursor.h"
#include "base/error.h"

enum {
	OP_WINDOW_BYTES = 64 * 1024 /* holds any record */
};

/* Start from zeroes. */
struct op_window {
	int fd;
	uint64_t offset;
	size_t size;
	uint64_t words[OP_WINDOW_BYTES / sizeof(uint64_t)];
};

/* Says that the file lacks the bytes up to `end`. Returns -errno. */
int op_fail_cut(struct op_error *err, uint64_t end);

/* Exactly `size` bytes. */
int op_read_at(int fd, uint64_t offset, void *into, size_t size, struct op_error *err);

/* The record at `offset`, aligned to 8 bytes, and valid until the window's next use. */
int op_window_record(struct op_window *window, int fd, uint64_t offset,
                     struct perf_event_header *header, struct op_cursor *record,
                     struct op_error *err);
