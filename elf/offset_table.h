/*
 * Numbers by file offset, in four bytes each. The file is divided into stretches, so an entry needs
 * only the low bits of its offset, and a search reads few cache lines.
 */
#pragma once

#include "base/util.h"

enum {
	OP_STRETCH_BITS = 10,
	OP_OFFSET_VALUE_BITS = 32 - OP_STRETCH_BITS,
	OP_OFFSET_VALUES = 1 << OP_OFFSET_VALUE_BITS,
};

struct op_offset_table {
	const uint32_t *entries; /* sorted by offset */
	const uint32_t *before;  /* for each stretch, how many entries lie before it */
	uint32_t count;
	uint32_t stretches;
};

static inline uint32_t op_offset_entry(uint32_t offset, uint32_t value)
{
	return offset << OP_OFFSET_VALUE_BITS | value;
}

static inline uint32_t op_offset_entry_value(uint32_t entry)
{
	return entry % OP_OFFSET_VALUES;
}

/* Returns how many entries lie at or before an offset. */
static inline uint32_t op_offset_table_rank(const struct op_offset_table *table, uint32_t offset)
{
	const uint32_t stretch = offset >> OP_STRETCH_BITS;
	const uint32_t key = op_offset_entry(offset, OP_OFFSET_VALUES - 1);

	if (stretch >= table->stretches)
		return table->count;
	uint32_t rank = table->before[stretch];
	uint32_t left =
		(stretch + 1 < table->stretches ? table->before[stretch + 1] : table->count) - rank;

	if (!left)
		return rank;
	for (; left > 1; left -= left / 2)
		rank += table->entries[rank + left / 2] <= key ? left / 2 : 0;
	return rank + (table->entries[rank] <= key);
}

/* Whether the last of the first `rank` entries, none of which lies after an offset, lies at it. */
static inline bool op_offset_table_ends_at(const struct op_offset_table *table, uint32_t rank,
                                           uint32_t offset)
{
	const uint32_t stretch = offset >> OP_STRETCH_BITS;

	return stretch < table->stretches && rank > table->before[stretch] &&
	       (table->entries[rank - 1] ^ op_offset_entry(offset, 0)) < OP_OFFSET_VALUES;
}
