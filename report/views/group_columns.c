#include "report/views/group_columns.h"

#include <stdio.h>

#include "report/format.h"

static struct op_event_id id_of(const struct op_counter_stats *counter)
{
	const bool is_counted = counter->enabled && counter->unit == OP_UNIT_EVENTS;

	return (struct op_event_id){ is_counted ? counter->event : "",
		                     is_counted ? counter->type : UINT32_MAX, counter->config };
}

const struct op_ratio *op_ratio_of_counters(const struct op_counter_stats *part,
                                            const struct op_counter_stats *whole)
{
	if (whole->kernel != part->kernel || whole->user != part->user ||
	    strcmp(whole->missing_cores, part->missing_cores) != 0)
		return NULL;
	return op_ratio_between(id_of(part), id_of(whole));
}

bool op_counter_is_cycles(const struct op_counter_stats *counter)
{
	return op_event_is_cycles(id_of(counter));
}

static bool find_ratio(struct op_group_column *column, const struct op_run_stats *stats,
                       uint32_t reads, uint32_t part)
{
	for (uint32_t whole = 0; whole < OP_NUMBERED_COUNTERS; whole++) {
		const struct op_ratio *ratio =
			op_ratio_of_counters(&stats->counters[part], &stats->counters[whole]);

		if (!ratio || !(reads >> whole & 1))
			continue;
		*column =
			(struct op_group_column){ .counter = part, .whole = whole, .ratio = ratio };
		snprintf(column->title, sizeof(column->title), "%s", ratio->title);
		return true;
	}
	return false;
}

size_t op_group_columns(struct op_group_column columns[OP_GROUP_COLUMNS_MAX],
                        const struct op_run_stats *stats, uint32_t leader)
{
	const uint32_t reads = stats->counters[leader].reads;
	size_t count = 0;

	for (uint32_t i = 0; i < OP_NUMBERED_COUNTERS; i++) {
		AUTO_TEXT struct op_text name = { 0 };

		if (i == leader || !(reads >> i & 1))
			continue;
		op_format_name(&name, stats->counters[i].event, " ");
		columns[count] = (struct op_group_column){ .counter = i };
		snprintf(columns[count++].title, sizeof(columns->title), "%s",
		         name.failed ? "?" : op_text_string(&name));
	}
	for (uint32_t i = 0; i < OP_NUMBERED_COUNTERS; i++)
		count += reads >> i & 1 && find_ratio(&columns[count], stats, reads, i);
	return count;
}

void op_format_group_cell(struct op_text *text, const struct op_group_column *column,
                          const uint64_t counts[OP_NUMBERED_COUNTERS])
{
	if (!column->ratio)
		op_text_decimal(text, counts[column->counter]);
	else if (!counts[column->whole])
		op_text_char(text, '-');
	else
		op_text_printf(text, "%.2f%s",
		               column->ratio->scale * (double)counts[column->counter] /
		                       (double)counts[column->whole],
		               column->ratio->scale > 1 ? "%" : "");
}
