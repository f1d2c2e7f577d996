/* gzip, to and from a text. */
#pragma once

#define ZLIB_CONST
#include <zlib.h>

#include "base/cursor.h"
#include "base/text.h"

/* Returns false when out of memory. End the stream with deflateEnd, also then. */
bool op_gzip_begin(z_stream *stream);
/* Compresses the next piece. A lack of memory shows in `gzipped`. */
void op_gzip_add(z_stream *stream, const struct op_text *plain, bool is_last,
                 struct op_text *gzipped);
/* The same for one piece alone. Returns false when out of memory. */
bool op_gzip(const struct op_text *plain, struct op_text *gzipped);

/* How far op_gunzip may go past its `max`. */
enum {
	OP_GUNZIP_CHUNK_BYTES = 64 * 1024
};

/*
 * Stops once there are over `max` bytes. Returns zlib's last status, and leaves in `bytes` what it
 * did not read.
 */
int op_gunzip(struct op_cursor *bytes, size_t max, struct op_text *plain);
