/* A radix sort: a large program has too many functions to spend qsort's time on. */
#pragma once

#include "base/util.h"

/* Each item starts with its key, a uint64_t. Stable. False when out of memory. */
bool op_sort_by_key(void *items, size_t count, size_t item_size);
