/* Makes an op_offset_table. */
#pragma once

#include "base/vector.h"
#include "elf/offset_table.h"

/* Start from { 0 }. */
struct op_offset_list {
	OP_VECTOR(uint32_t) entries;
	OP_VECTOR(uint32_t) before;
};

/* Begins the stretches up to that of an offset. Returns false when out of memory. */
static inline bool op_offset_list_reach(struct op_offset_list *list, uint32_t offset)
{
	while (list->before.count <= offset >> OP_STRETCH_BITS)
		if (!OP_VECTOR_PUSH(&list->before, (uint32_t)list->entries.count))
			return false;
	return true;
}

/* Offsets rise. Returns false when out of memory. */
static inline bool op_offset_list_add(struct op_offset_list *list, uint32_t offset, uint32_t value)
{
	return op_offset_list_reach(list, offset) &&
	       OP_VECTOR_PUSH(&list->entries, op_offset_entry(offset, value));
}

static inline struct op_offset_table op_offset_list_table(const struct op_offset_list *list)
{
	return (struct op_offset_table){ list->entries.items, list->before.items,
		                         (uint32_t)list->entries.count,
		                         (uint32_t)list->before.count };
}

static inline void op_offset_list_free(struct op_offset_list *list)
{
	free(list->entries.items);
	free(list->before.items);
}
