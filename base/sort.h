/* A radix sort. With qsort, indexing cc1plus takes 40% more instructions. */
#pragma once

#include "base/util.h"

/* Each item starts with its key, a uint64_t. Stable, and in place. Returns false when out of
 * memory. */
bool op_sort_by_key(void *items, size_t count, size_t item_size);
