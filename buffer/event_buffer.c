#include "buffer/event_buffer.h"

#include <string.h>

#define CHUNK_BYTES (56 * KIB)

_Static_assert(sizeof(struct op_buffered_sample) + sizeof(struct op_section_buffer) <= CHUNK_BYTES,
               "any sample must fit in a chunk");

/* Events are only ever added at `used`, so those before it can be read with no lock. */
struct op_chunk {
	struct op_ref ref;
	struct op_ref *store;
	struct op_chunk *newer;
	size_t cost;
	size_t used;
	bool has_sections; /* without any, its events are all of one size */
	_Alignas(8) uint8_t bytes[CHUNK_BYTES];
};

static void release_chunk(struct op_ref *ref)
{
	struct op_chunk *chunk = CONTAINER_OF(ref, struct op_chunk, ref);

	op_ref_put(chunk->store);
	free(chunk);
}

static const struct op_buffered_sample *event_at(const struct op_chunk *chunk, size_t offset)
{
	return (const struct op_buffered_sample *)(chunk->bytes + offset);
}

size_t op_event_buffer_bytes_for(uint64_t samples, size_t section_bytes)
{
	const size_t per_chunk = CHUNK_BYTES / (sizeof(struct op_buffered_sample) + section_bytes);

	return samples ? (size_t)(samples / per_chunk + 3) * sizeof(struct op_chunk) : 0;
}

static void remove_oldest_chunk(struct op_event_buffer *buffer)
{
	struct op_chunk *chunk = buffer->oldest;

	buffer->oldest = chunk->newer;
	buffer->first = chunk->newer ? event_at(chunk->newer, 0) : NULL;
	if (!chunk->newer)
		buffer->newest = NULL;
	buffer->bytes -= chunk->cost;
	op_ref_put(&chunk->ref);
}

void op_event_buffer_free(struct op_event_buffer *buffer)
{
	while (buffer->oldest)
		remove_oldest_chunk(buffer);
}

/*
 * Removes `count` events of the oldest chunk, the last of which ends at `next`. A chunk goes with
 * its last event, so there is no chunk without one.
 */
static size_t remove_events(struct op_event_buffer *buffer, size_t count,
                            const struct op_buffered_sample *next)
{
	buffer->first = next;
	buffer->buffered -= count;
	if (next == event_at(buffer->oldest, buffer->oldest->used))
		remove_oldest_chunk(buffer);
	return count;
}

static size_t remove_first(struct op_event_buffer *buffer)
{
	return remove_events(buffer, 1, op_buffered_sample_next(buffer->first));
}

/* Removes the first event, and as many more below number `end` as can be told at a glance. */
static size_t remove_below(struct op_event_buffer *buffer, uint64_t end)
{
	const struct op_buffered_sample *first = buffer->first;

	if (buffer->oldest->has_sections)
		return remove_first(buffer);
	const size_t left = (size_t)(event_at(buffer->oldest, buffer->oldest->used) - first);
	size_t count = (size_t)MIN(end - first->number, left);

	/* Gaps in the numbers make it fewer. */
	while (first[count - 1].number >= end)
		count /= 2;
	return remove_events(buffer, count, first + count);
}

static bool is_full(const struct op_event_buffer *buffer)
{
	return buffer->buffered >= buffer->capacity || buffer->bytes > buffer->max_bytes;
}

bool op_event_buffer_takes(const struct op_event_buffer *buffer)
{
	return buffer->capacity && (buffer->overwrite || !is_full(buffer));
}

static struct op_chunk *add_chunk(struct op_event_buffer *buffer, struct op_ref *store)
{
	struct op_chunk *chunk = malloc(sizeof(*chunk));

	if (!chunk)
		return NULL;
	op_ref_init(&chunk->ref, release_chunk);
	chunk->store = op_ref_get(store);
	chunk->newer = NULL;
	chunk->cost = sizeof(*chunk);
	chunk->used = 0;
	chunk->has_sections = false;
	if (buffer->newest) {
		buffer->newest->newer = chunk;
	} else {
		buffer->oldest = chunk;
		buffer->first = event_at(chunk, 0);
	}
	buffer->newest = chunk;
	buffer->bytes += chunk->cost;
	return chunk;
}

void op_event_buffer_put(struct op_event_buffer *buffer, const struct op_buffered_sample *buffered,
                         const struct op_sections *sections, struct op_ref *store)
{
	for (; buffer->overwrite && buffer->first && is_full(buffer); buffer->lost++)
		remove_first(buffer);

	const size_t size = sizeof(*buffered) + op_sections_size(sections);
	struct op_chunk *chunk = buffer->newest;

	if (is_full(buffer))
		chunk = NULL;
	else if (!chunk || chunk->store != store || size > CHUNK_BYTES - chunk->used)
		chunk = add_chunk(buffer, store);
	if (!chunk) {
		op_event_buffer_drop(buffer, 1);
		return;
	}
	struct op_buffered_sample *kept = (struct op_buffered_sample *)(chunk->bytes + chunk->used);

	*kept = *buffered;
	kept->number = buffer->next_number++;
	if (op_sections_types(sections)) {
		kept->flags |= OP_SAMPLE_SECTIONS;
		op_sections_copy(kept + 1, sections);
		chunk->has_sections = true;
	}
	chunk->used += size;
	buffer->buffered++;
}

void op_event_buffer_skip(struct op_event_buffer *buffer, uint64_t count)
{
	buffer->next_number += count;
}

void op_event_buffer_retire(struct op_event_buffer *buffer, const struct op_ref *store,
                            size_t bytes)
{
	if (buffer->newest && buffer->newest->store == store) {
		buffer->newest->cost += bytes;
		buffer->bytes += bytes;
	}
}

size_t op_event_buffer_span_count(const struct op_event_buffer *buffer)
{
	size_t count = 0;

	for (const struct op_chunk *chunk = buffer->oldest; chunk; chunk = chunk->newer)
		count++;
	return count;
}

size_t op_event_buffer_peek(const struct op_event_buffer *buffer, struct op_span *spans, size_t max)
{
	size_t count = 0;

	for (struct op_chunk *chunk = buffer->oldest; chunk && count < max; chunk = chunk->newer) {
		spans[count] = (struct op_span){
			.first = count ? event_at(chunk, 0) : buffer->first,
			.end = event_at(chunk, chunk->used),
			.store = chunk->store,
			.memory = op_ref_get(&chunk->ref),
		};
		count++;
	}
	return count;
}

void op_event_buffer_consume(struct op_event_buffer *buffer, uint64_t end, uint64_t samples)
{
	uint64_t removed = 0;

	while (buffer->first && buffer->first->number < end)
		removed += remove_below(buffer, end);
	/* The rest were overwritten after the reader had looked at them, so they were not lost. */
	buffer->lost -= samples - removed;
	buffer->delivered += samples;
	buffer->announced = end;
}
