#include "base/segments.h"

void *op_segments_add(struct op_segments *array)
{
	if (array->count > INT32_MAX)
		return NULL;
	const int bits = 31 - __builtin_clz(array->count + (1U << OP_SEGMENT_FIRST_BITS));
	uint8_t **segment = &array->segments[bits - OP_SEGMENT_FIRST_BITS];

	if (!*segment && !(*segment = reallocarray(NULL, (size_t)1 << bits, array->item_size)))
		return NULL;
	return op_segments_at(array, array->count++);
}

void op_segments_free(struct op_segments *array)
{
	for (size_t i = 0; i < OP_SEGMENT_COUNT; i++)
		free(array->segments[i]);
	*array = (struct op_segments){ .item_size = array->item_size };
}
