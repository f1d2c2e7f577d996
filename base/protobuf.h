/* Writes protocol buffers: only the two wire types that profile.proto uses. */
#pragma once

#include "base/text.h"

enum {
	OP_PROTOBUF_VARINT = 0,
	OP_PROTOBUF_BYTES = 2,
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
