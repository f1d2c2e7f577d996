/*
 * One CPU's queue of entries. An entry is a header and some 32-bit words, written by reserve,
 * add_data, add_data64 and commit. It is visible only once it has been committed.
 */
#pragma once

#include <errno.h>
#include <string.h>

#include "base/util.h"

struct op_entry_header {
	uint64_t time;
	uint64_t pc;
	uint32_t words; /* of data; the next entry starts at the next multiple of 8 bytes */
	uint16_t flags;
	uint8_t kind;
	uint8_t counter;
	uint32_t data[];
};

/* An entry that is being written. */
struct op_entry {
	struct op_entry_header *header;
	uint32_t *next;
	uint32_t room; /* in words */
};

/*
 * Entries lie between `read` and `write`, and never wrap: they move to the front when that is
 * cheap, so only as much memory is touched as is in use at once. Start from { .limit = bytes }.
 */
struct op_cpu_buffer {
	uint8_t *bytes;
	size_t read;
	size_t write;
	size_t capacity;
	size_t limit;
};

static inline size_t op_entry_bytes(uint32_t words)
{
	return sizeof(struct op_entry_header) + ((size_t)words + 1) / 2 * 8;
}

void op_cpu_buffer_free(struct op_cpu_buffer *buffer);
bool op_cpu_buffer_make_room(struct op_cpu_buffer *buffer, size_t bytes);
/* Moves the entries to the front if few are left, and gives back memory that a burst took. */
void op_cpu_buffer_compact(struct op_cpu_buffer *buffer);

/* Starts an entry with room for `words`. False if the buffer is full. */
static inline bool op_cpu_buffer_reserve(struct op_cpu_buffer *buffer, struct op_entry *entry,
                                         uint32_t words)
{
	const size_t bytes = op_entry_bytes(words);

	if (bytes > buffer->capacity - buffer->write && !op_cpu_buffer_make_room(buffer, bytes))
		return false;
	entry->header = (struct op_entry_header *)(buffer->bytes + buffer->write);
	entry->next = entry->header->data;
	entry->room = words;
	return true;
}

/* Returns the words of room left, so 0 after the last; or -ENOSPC, having written nothing. */
static inline int op_entry_add_data(struct op_entry *entry, uint32_t value)
{
	if (!entry->room)
		return -ENOSPC;
	*entry->next++ = value;
	return (int)--entry->room;
}

/* The same for two words, the low half first. It writes both or neither. */
static inline int op_entry_add_data64(struct op_entry *entry, uint64_t value)
{
	if (entry->room < 2)
		return -ENOSPC;
	op_entry_add_data(entry, (uint32_t)value);
	return op_entry_add_data(entry, (uint32_t)(value >> 32));
}

/* The same for bytes, which take whole words. */
static inline int op_entry_add_bytes(struct op_entry *entry, const void *bytes, size_t size)
{
	const size_t words = (size + 3) / 4;

	if (words > entry->room)
		return -ENOSPC;
	if (size)
		memcpy(entry->next, bytes, size);
	entry->next += words;
	entry->room -= (uint32_t)words;
	return (int)entry->room;
}

/* Publishes the words that were added; room that was not used is given back. */
static inline void op_cpu_buffer_commit(struct op_cpu_buffer *buffer, const struct op_entry *entry)
{
	entry->header->words = (uint32_t)(entry->next - entry->header->data);
	buffer->write += op_entry_bytes(entry->header->words);
}

/* The oldest entry, or NULL. It may move at the next reserve or compaction. */
static inline const struct op_entry_header *op_cpu_buffer_oldest(const struct op_cpu_buffer *buffer)
{
	if (buffer->read == buffer->write)
		return NULL;
	return (const struct op_entry_header *)(buffer->bytes + buffer->read);
}

static inline void op_cpu_buffer_pop(struct op_cpu_buffer *buffer)
{
	const struct op_entry_header *oldest = op_cpu_buffer_oldest(buffer);

	if (oldest)
		buffer->read += op_entry_bytes(oldest->words);
}
