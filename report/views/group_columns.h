/* The columns that a group adds to the tables of its leader: its members' counts, and ratios. */
#pragma once

#include "base/ratios.h"
#include "base/text.h"
#include "profile/run_stats.h"

enum {
	OP_GROUP_COLUMNS_MAX = 2 * OP_NUMBERED_COUNTERS,
};

struct op_group_column {
	char title[OP_STATS_NAME_MAX]; /* escaped, and without blanks */
	uint32_t counter;
	uint32_t whole;               /* what it is divided by */
	const struct op_ratio *ratio; /* NULL for the count itself */
};

/* Returns the ratio of two counters, or NULL. Both must count the same modes and types of core. */
const struct op_ratio *op_ratio_of_counters(const struct op_counter_stats *part,
                                            const struct op_counter_stats *whole);
bool op_counter_is_cycles(const struct op_counter_stats *counter);

/* Returns how many columns there are; 0 for a counter that reads no group. */
size_t op_group_columns(struct op_group_column columns[OP_GROUP_COLUMNS_MAX],
                        const struct op_run_stats *stats, uint32_t leader);
void op_format_group_cell(struct op_text *text, const struct op_group_column *column,
                          const uint64_t counts[OP_NUMBERED_COUNTERS]);
