/* Many small allocations that never move and are freed together. Start from { 0 }. */
#pragma once

#include "base/util.h"

struct op_arena {
	struct op_arena_block *newest;
	size_t left;
	size_t bytes; /* taken from the heap */
};

#define AUTO_ARENA CLEANUP(op_arena_free)

/* Aligned to 8 bytes and not initialised. All three return NULL when out of memory. */
void *op_arena_alloc(struct op_arena *arena, size_t size);
void *op_arena_copy(struct op_arena *arena, const void *bytes, size_t size);
char *op_arena_string(struct op_arena *arena, const char *string);
void op_arena_free(struct op_arena *arena);
