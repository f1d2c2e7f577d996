/*
 * One reader of a run's event buffer. It encodes samples ahead, but consumes each only when its
 * last byte has been handed out, so the next reader starts on a whole record. One thread at a time.
 */
#pragma once

#include "profiler/run/run.h"
#include "report/stream/cookies.h"
#include "report/stream/encoder.h"

struct op_reader;

/* The encoder of a format, for a run that has started. NULL when out of memory. */
struct op_encoder *op_encoder_for(struct op_run *run, enum op_buffer_format format,
                                  struct op_symbolizer *symbolizer, struct op_cookies *cookies);

/* Takes over the encoder, even on failure, and references the run. NULL when out of memory. */
struct op_reader *op_reader_new(struct op_run *run, struct op_encoder *encoder);
/* Accepts NULL. */
void op_reader_free(struct op_reader *reader);
/* Before the first fill: the reader has had so many bytes of the header already. */
void op_reader_skip(struct op_reader *reader, size_t size);
const struct op_run *op_reader_run(const struct op_reader *reader);

/* Whether the run has ended, and readers have had all of it. */
bool op_reader_is_drained(struct op_run *run);

enum op_reader_state {
	OP_READER_BYTES, /* op_reader_bytes has some */
	OP_READER_FILL,  /* op_reader_fill is due */
	OP_READER_WAIT,  /* the machine's wake_fd is signalled when that changes */
	OP_READER_END,
};

/* Unless `eager`, samples are left to gather until the run says that they are due. */
enum op_reader_state op_reader_state(struct op_reader *reader, bool eager);
/* Whether the run has ended, and has more than op_reader_bytes holds: a fill would add to them. */
bool op_reader_can_extend(struct op_reader *reader);
/*
 * Encodes about `bytes` more, or all that there is. Unless it `may_wait` for names, it stops where
 * it lacks one, and returns -EAGAIN if it has added nothing. Otherwise returns 0 or -ENOMEM.
 */
int op_reader_fill(struct op_reader *reader, size_t bytes, bool may_wait);
/* For a reader that waits: adds bytes with no sample in them. Returns false if it cannot. */
bool op_reader_pad(struct op_reader *reader);
struct op_cursor op_reader_bytes(const struct op_reader *reader);
/* The first `size` of those bytes have reached the reader. */
void op_reader_advance(struct op_reader *reader, size_t size);

/* Encodes all that is buffered, and consumes nothing. May wait for names. Returns 0 or -ENOMEM. */
int op_reader_snapshot(struct op_run *run, struct op_encoder *encoder, struct op_text *text);
/* The same, but keeps only the number of bytes. */
int op_reader_measure(struct op_run *run, struct op_encoder *encoder, uint64_t *bytes);
