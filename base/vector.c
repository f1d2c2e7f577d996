#include "base/vector.h"

void *op_vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
	const size_t count = MAX(wanted, MAX(*capacity * 2, 8));
	void *grown = reallocarray(items, count, item_size);

	if (grown)
		*capacity = count;
	return grown;
}
