#include "base/arena.h"

#include <string.h>

struct op_arena_block {
	struct op_arena_block *older;
	_Alignas(8) uint8_t bytes[];
};

void *op_arena_alloc(struct op_arena *arena, size_t size)
{
	if (size > SIZE_MAX / 2)
		return NULL;
	size = (size + 7) & ~(size_t)7;
	if (!arena->newest || size > arena->left) {
		const size_t room = MAX(size, MIN(MAX(arena->bytes, KIB), 64 * KIB));
		struct op_arena_block *block = malloc(sizeof(*block) + room);

		if (!block)
			return NULL;
		block->older = arena->newest;
		*arena = (struct op_arena){ block, room, arena->bytes + room };
	}
	arena->left -= size;
	return arena->newest->bytes + arena->left;
}

void *op_arena_copy(struct op_arena *arena, const void *bytes, size_t size)
{
	void *copy = op_arena_alloc(arena, size);

	return copy && size ? memcpy(copy, bytes, size) : copy;
}

char *op_arena_string(struct op_arena *arena, const char *string)
{
	return op_arena_copy(arena, string, strlen(string) + 1);
}

void op_arena_free(struct op_arena *arena)
{
	for (struct op_arena_block *block = arena->newest, *older; block; block = older) {
		older = block->older;
		free(block);
	}
	*arena = (struct op_arena){ 0 };
}
