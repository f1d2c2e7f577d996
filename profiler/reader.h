/*
 * One reader of a run's event buffer. It encodes samples ahead, but consumes each only when its
 * last byte has been handed out, so the next reader starts on a whole record. One thread at a time.
 */
#pragma once

#include "profiler/run/run.h"
#include "report/stream/cookies.h"
#include "report/stream/encoder.h"

struct op_stream;

/* The encoder of a format, for a run that has started. NULL when out of memory. */
struct op_encoder *op_encoder_for(struct op_run *run, enum op_buffer_format format,
                                  struct op_symbols *symbols, struct op_cookies *cookies);

/* Takes the encoder, even if it fails, and a reference to the run. NULL when out of memory. */
struct op_stream *op_stream_new(struct op_run *run, struct op_encoder *encoder);
/* Takes NULL. */
void op_stream_free(struct op_stream *stream);
const struct op_run *op_stream_run(const struct op_stream *stream);

/* Whether the run has ended, and readers have had all of it. */
bool op_stream_is_drained(struct op_run *run);

enum op_stream_state {
	OP_STREAM_BYTES, /* op_stream_bytes has some */
	OP_STREAM_FILL,  /* op_stream_fill is due */
	OP_STREAM_WAIT,  /* the machine's bell will ring when that changes */
	OP_STREAM_END,
};

/* Unless `eager`, samples are left to gather until the run says that they are due. */
enum op_stream_state op_stream_state(struct op_stream *stream, bool eager);
/* Whether the run has ended, and has more than op_stream_bytes holds: a fill would add to them. */
bool op_stream_can_extend(struct op_stream *stream);
/*
 * Encodes about `bytes` more, or all that there is. Unless it `may_wait` for names, it stops where
 * it lacks one, and gives -EAGAIN if it has added nothing. Otherwise gives 0 or -ENOMEM.
 */
int op_stream_fill(struct op_stream *stream, size_t bytes, bool may_wait);
struct op_cursor op_stream_bytes(const struct op_stream *stream);
/* The first `size` of those bytes have reached the reader. */
void op_stream_advance(struct op_stream *stream, size_t size);

/* Encodes all that is buffered, and consumes nothing. May wait for names. Gives 0 or -ENOMEM. */
int op_stream_snapshot(struct op_run *run, struct op_encoder *encoder, struct op_text *text);
/* The same, but keeps only the number of bytes. */
int op_stream_measure(struct op_run *run, struct op_encoder *encoder, uint64_t *bytes);
