/* Reads an op_offset_table entry by entry, which the product never does. */
#pragma once

#include "elf/offset_table.h"

static inline uint32_t offset_of_entry(const struct op_offset_table *table, uint32_t index)
{
	uint32_t stretch = 0;

	while (stretch + 1 < table->stretches && table->before[stretch + 1] <= index)
		stretch++;
	return stretch << OP_STRETCH_BITS | table->entries[index] >> OP_OFFSET_VALUE_BITS;
}
