/*
 * A checked cursor over untrusted bytes, in host byte order. Reading past the end yields zeroes and
 * sets `failed` permanently, so a parser reads a whole structure and checks once.
 */
#pragma once

#include <string.h>

#include "base/util.h"

struct op_cursor {
	const uint8_t *at;
	size_t left;
	bool failed;
};

static inline struct op_cursor op_cursor_over(const void *bytes, size_t size)
{
	return (struct op_cursor){ .at = bytes, .left = size };
}

/* Steps over `size` bytes and returns where they start, or NULL. */
static inline const uint8_t *op_cursor_take(struct op_cursor *cursor, uint64_t size)
{
	const uint8_t *start = cursor->at;

	if (cursor->failed || size > cursor->left) {
		cursor->failed = true;
		cursor->left = 0;
		return NULL;
	}
	if (size) {
		cursor->at += size;
		cursor->left -= (size_t)size;
	}
	return start;
}

/* The same for `count` items, safe against overflow. */
static inline const uint8_t *op_cursor_take_array(struct op_cursor *cursor, uint64_t count,
                                                  size_t item_size)
{
	uint64_t size;

	return op_cursor_take(cursor,
	                      __builtin_mul_overflow(count, item_size, &size) ? UINT64_MAX : size);
}

/* A cursor over the next `size` bytes. */
static inline struct op_cursor op_cursor_split(struct op_cursor *cursor, uint64_t size)
{
	const uint8_t *start = op_cursor_take(cursor, size);

	return cursor->failed ? (struct op_cursor){ .failed = true }
	                      : op_cursor_over(start, (size_t)size);
}

static inline void op_cursor_copy(struct op_cursor *cursor, void *into, size_t size)
{
	const uint8_t *start = op_cursor_take(cursor, size);

	if (start)
		memcpy(into, start, size);
	else
		memset(into, 0, size);
}

#define OP_CURSOR_READER(bits)                                                                     \
	static inline uint##bits##_t op_cursor_u##bits(struct op_cursor *cursor)                   \
	{                                                                                          \
		uint##bits##_t value;                                                              \
		op_cursor_copy(cursor, &value, sizeof(value));                                     \
		return value;                                                                      \
	}
OP_CURSOR_READER(8)
OP_CURSOR_READER(16)
OP_CURSOR_READER(32)
OP_CURSOR_READER(64)

/* A NUL-terminated string, or "" and failure if the bytes end first. */
static inline const char *op_cursor_string(struct op_cursor *cursor)
{
	const uint8_t *end = cursor->at ? memchr(cursor->at, 0, cursor->left) : NULL;
	const uint8_t *start =
		op_cursor_take(cursor, end ? (uint64_t)(end - cursor->at) + 1 : UINT64_MAX);

	return start ? (const char *)start : "";
}
