/* Writes and reads protocol buffers: only the two wire types that profile.proto uses. */
#pragma once

#include "base/cursor.h"
#include "base/text.h"

enum {
	OP_PROTOBUF_VARINT = 0,
	OP_PROTOBUF_FIXED64 = 1,
	OP_PROTOBUF_BYTES = 2,
	OP_PROTOBUF_FIXED32 = 5,
};

static inline void op_protobuf_varint(struct op_text *out, uint64_t value)
{
	uint8_t *at = (uint8_t *)op_text_room(out, 10);
	size_t size = 0;

	if (!at)
		return;
	for (; value >= 0x80; value >>= 7)
		at[size++] = (uint8_t)(value | 0x80);
	at[size++] = (uint8_t)value;
	out->size += size;
}

/* Zero is every field's default, and is left out. */
static inline void op_protobuf_number(struct op_text *out, uint32_t field, uint64_t value)
{
	if (!value)
		return;
	op_protobuf_varint(out, field << 3 | OP_PROTOBUF_VARINT);
	op_protobuf_varint(out, value);
}

/* Writes a string, a packed array or an encoded message. */
static inline void op_protobuf_bytes(struct op_text *out, uint32_t field, const void *data,
                                     size_t size)
{
	op_protobuf_varint(out, field << 3 | OP_PROTOBUF_BYTES);
	op_protobuf_varint(out, size);
	op_text_bytes(out, data, size);
}

/* Moves `inner` into a field of `out`, and leaves it empty. */
static inline void op_protobuf_nest(struct op_text *out, uint32_t field, struct op_text *inner)
{
	op_protobuf_bytes(out, field, inner->data, inner->size);
	out->failed |= inner->failed;
	inner->size = 0;
}

struct op_protobuf_field {
	uint32_t number;
	bool is_bytes;
	uint64_t value;           /* of a varint */
	struct op_cursor bytes;   /* of a string, a packed array or a message */
	struct op_cursor encoded; /* the varint as it was read */
};

static inline uint64_t op_protobuf_read_varint(struct op_cursor *cursor)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64; shift += 7) {
		const uint8_t byte = op_cursor_u8(cursor);

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	op_cursor_take(cursor, UINT64_MAX);
	return 0;
}

/*
 * Reads a message's next field, passing over those of fixed width. Returns false at the end, or
 * with `failed` set on bad input.
 */
static inline bool op_protobuf_next(struct op_cursor *message, struct op_protobuf_field *field)
{
	while (message->left) {
		const uint64_t key = op_protobuf_read_varint(message);
		const uint64_t type = key & 7;

		if (type == OP_PROTOBUF_FIXED64 || type == OP_PROTOBUF_FIXED32) {
			op_cursor_take(message, type == OP_PROTOBUF_FIXED64 ? 8 : 4);
			continue;
		}
		const struct op_cursor before = *message;
		const uint64_t value = op_protobuf_read_varint(message);

		*field = (struct op_protobuf_field){ (uint32_t)(key >> 3),
			                             type == OP_PROTOBUF_BYTES };
		if ((type != OP_PROTOBUF_BYTES && type != OP_PROTOBUF_VARINT) || key >> 32) {
			op_cursor_take(message, UINT64_MAX);
		} else if (field->is_bytes) {
			field->bytes = op_cursor_split(message, value);
		} else {
			field->value = value;
			field->encoded = op_cursor_over(before.at, before.left - message->left);
		}
		return !message->failed;
	}
	return false;
}

/* Returns the varints of a repeated field, which a writer may or may not have packed. */
static inline struct op_cursor op_protobuf_varints(const struct op_protobuf_field *field)
{
	return field->is_bytes ? field->bytes : field->encoded;
}

/* Puts each field below `count` at its number, and zeroes the rest. Returns false on bad input. */
static inline bool op_protobuf_fields(struct op_cursor message, struct op_protobuf_field *fields,
                                      size_t count)
{
	memset(fields, 0, count * sizeof(*fields));
	for (struct op_protobuf_field field; op_protobuf_next(&message, &field);)
		if (field.number < count)
			fields[field.number] = field;
	return !message.failed;
}
