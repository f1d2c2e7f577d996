/*
 * An array that only grows and whose items never move. One thread appends; another may read any
 * item whose index reached it through a lock. Start from { .item_size = sizeof(item) }.
 */
#pragma once

#include "base/util.h"

enum {
	OP_SEGMENT_FIRST_BITS = 6,
	OP_SEGMENT_COUNT = 32 - OP_SEGMENT_FIRST_BITS,
};

struct op_segments {
	uint8_t *segments[OP_SEGMENT_COUNT]; /* each twice the size of the one before */
	uint32_t count;
	uint32_t item_size;
};

static inline void *op_segments_at(const struct op_segments *array, uint32_t index)
{
	const uint32_t shifted = index + (1U << OP_SEGMENT_FIRST_BITS);
	const int bits = 31 - __builtin_clz(shifted);

	return array->segments[bits - OP_SEGMENT_FIRST_BITS] +
	       (size_t)(shifted - (1U << bits)) * array->item_size;
}

/* A new item, not initialised, at index `count - 1`; NULL when out of memory. */
void *op_segments_add(struct op_segments *array);
void op_segments_free(struct op_segments *array);
