/* A radix sort. With qsort, indexing cc1plus takes 40% more instructions. */
#pragma once

#include "base/util.h"

/*
 * An item is whole uint64_t words, of which the first is its key. Stable, and in place. Returns
 * false when out of memory.
 */
bool op_sort_by_key(void *items, size_t count, size_t item_size);
