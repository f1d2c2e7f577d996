/*
 * Samples in time order, waiting for a reader, and the account of what became of each. It does
 * not lock. A reader looks at spans first and consumes them only as its bytes are handed out, so
 * what it leaves stays for the next.
 */
#pragma once

#include "buffer/event.h"

/* Start from the first three fields. */
struct op_event_buffer {
	uint64_t capacity; /* in samples */
	size_t max_bytes;  /* of chunks, with the stack stores that only they keep alive */
	bool overwrite;

	uint64_t buffered;
	uint64_t delivered;
	uint64_t lost;
	uint64_t next_number;
	/* Readers have had every sample below this number, or word of its loss. */
	uint64_t announced;

	struct op_chunk *oldest;
	struct op_chunk *newest;
	const struct op_buffered_sample *first; /* in `oldest` */
	size_t bytes;
};

/* Returns the memory that `samples` take, if none has more than `section_bytes` of sections. */
size_t op_event_buffer_bytes_for(uint64_t samples, size_t section_bytes);

void op_event_buffer_free(struct op_event_buffer *buffer);

/* Whether a sample put now would be kept. */
bool op_event_buffer_takes(const struct op_event_buffer *buffer);
/* Numbers a sample and stores it with its `sections`, which may be NULL; or counts it as lost. */
void op_event_buffer_put(struct op_event_buffer *buffer, const struct op_buffered_sample *buffered,
                         const struct op_sections *sections, struct op_ref *store);
/* Counts samples that there was no room for. */
static inline void op_event_buffer_drop(struct op_event_buffer *buffer, uint64_t count)
{
	buffer->lost += count;
	buffer->next_number += count;
}

/* Leaves a gap for samples that were lost, and counted, before they got here. */
void op_event_buffer_skip(struct op_event_buffer *buffer, uint64_t count);
/* A stack store of `bytes` is retired, and lives on only for the samples here that use it. */
void op_event_buffer_retire(struct op_event_buffer *buffer, const struct op_ref *store,
                            size_t bytes);

size_t op_event_buffer_span_count(const struct op_event_buffer *buffer);
/* The oldest spans, at most `max`. The caller puts the `memory` of each. */
size_t op_event_buffer_peek(const struct op_event_buffer *buffer, struct op_span *spans,
                            size_t max);
/* A reader has had everything below number `end`: `samples` more samples, and the gaps. */
void op_event_buffer_consume(struct op_event_buffer *buffer, uint64_t end, uint64_t samples);
