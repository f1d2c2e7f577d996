/* Writes protocol buffers: only the two wire types that profile.proto uses. */
#pragma once

#include "base/text.h"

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
	op_protobuf_varint(out, field << 3);
	op_protobuf_varint(out, value);
}

/* Moves `inner`, a string, a packed array or a message, into a field, and leaves it empty. */
static inline void op_protobuf_nest(struct op_text *out, uint32_t field, struct op_text *inner)
{
	op_protobuf_varint(out, field << 3 | 2);
	op_protobuf_varint(out, inner->size);
	op_text_bytes(out, inner->data, inner->size);
	out->failed |= inner->failed;
	inner->size = 0;
}
