/* Texts whose size a walker is not told, and those that it makes up. */
#pragma once

#include "runtimes/walk.h"

/* Appends a string that ends with a NUL. Returns its offset, or 0 if it cannot be read. */
OP_WALK_INLINE uint16_t op_walk_string(struct op_walk *walk, uint64_t address)
{
#ifdef __bpf__
	const long size = bpf_probe_read_user_str(op_walk_record_at(walk, walk->state->used) + 1,
	                                          OP_CAPTURED_TEXT_MAX + 1, (const void *)address) -
	                  1;

	if (size < 0)
		return 0;
#else
	uint64_t size = 0;

	for (char byte; size < OP_CAPTURED_TEXT_MAX; size++) {
		if (!op_walk_read(walk, &byte, 1, address + size))
			return 0;
		if (!byte)
			break;
	}
#endif
	return op_walk_text(walk, address, size, OP_CAPTURED_BYTES);
}

/* Appends a text of up to 7 bytes. Returns its offset. */
#define OP_WALK_LITERAL(walk, text)                                                                \
	op_walk_short_text(walk, (const char[8]){ text }, sizeof(text) - 1)

OP_WALK_INLINE uint16_t op_walk_short_text(struct op_walk *walk, const char text[8], uint16_t size)
{
	__builtin_memcpy(op_walk_record_at(walk, walk->state->used) + 1, text, 8);
	return op_walk_append(walk, (struct op_captured_record){ OP_CAPTURED_TEXT, .size = size },
	                      size);
}
