/* A growing array: `OP_VECTOR(struct row) rows = { 0 };`, freed with free(rows.items). */
#pragma once

#include "base/util.h"

#define OP_VECTOR(type)                                                                            \
	struct {                                                                                   \
		type *items;                                                                       \
		size_t count;                                                                      \
		size_t capacity;                                                                   \
	}

/* Makes room for `wanted` items. Returns the new array, or NULL with the old one untouched. */
void *op_vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

/* False when out of memory. */
#define OP_VECTOR_RESERVE(vector, wanted)                                                          \
	((wanted) <= (vector)->capacity || ({                                                      \
		 __typeof__((vector)->items) grown_items = op_vector_grow(                         \
			 (vector)->items, &(vector)->capacity, wanted, sizeof(*(vector)->items));  \
		 if (grown_items)                                                                  \
			 (vector)->items = grown_items;                                            \
		 grown_items != NULL;                                                              \
	 }))

/* False when out of memory. */
#define OP_VECTOR_PUSH(vector, ...)                                                                \
	(OP_VECTOR_RESERVE(vector, (vector)->count + 1) &&                                         \
	 ((vector)->items[(vector)->count++] = (__VA_ARGS__), true))
