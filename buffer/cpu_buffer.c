#include "buffer/cpu_buffer.h"

#define FIRST_CAPACITY (4 * KIB)
#define KEPT_CAPACITY MIB

void op_cpu_buffer_free(struct op_cpu_buffer *buffer)
{
	free(buffer->bytes);
	*buffer = (struct op_cpu_buffer){ .limit = buffer->limit };
}

static void move_to_front(struct op_cpu_buffer *buffer)
{
	if (!buffer->read)
		return;
	memmove(buffer->bytes, buffer->bytes + buffer->read, buffer->write - buffer->read);
	buffer->write -= buffer->read;
	buffer->read = 0;
}

static bool resize(struct op_cpu_buffer *buffer, size_t capacity)
{
	uint8_t *bytes = realloc(buffer->bytes, capacity);

	if (!bytes)
		return false;
	buffer->bytes = bytes;
	buffer->capacity = capacity;
	return true;
}

bool op_cpu_buffer_make_room(struct op_cpu_buffer *buffer, size_t bytes)
{
	const size_t wanted = buffer->write - buffer->read + bytes;

	if (wanted > buffer->limit)
		return false;
	move_to_front(buffer);
	/* Twice what is needed, so that a move is paid for by the entries that follow it. */
	const size_t capacity = MIN(MAX(wanted * 2, FIRST_CAPACITY), buffer->limit);

	return capacity <= buffer->capacity || resize(buffer, capacity) ||
	       wanted <= buffer->capacity;
}

void op_cpu_buffer_compact(struct op_cpu_buffer *buffer)
{
	if (buffer->read < buffer->write - buffer->read)
		return;
	const bool quiet = buffer->write < KEPT_CAPACITY / 4;

	move_to_front(buffer);
	if (quiet && buffer->capacity > KEPT_CAPACITY)
		resize(buffer, KEPT_CAPACITY);
}
