#include "report/format.h"

void op_format_name(struct op_text *text, const char *name, const char *also)
{
	if (*name)
		op_text_escaped(text, name, also);
	else
		op_text_add(text, "\\x00");
}

const char *op_short_image(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash && slash[1] ? slash + 1 : path;
}

const char *op_counter_name(uint32_t counter)
{
	static const char *const names[OP_COUNTERS] = {
		"0", "1", "2", "3", "4", "5", "6", "7", "ibs_fetch", "ibs_op",
	};

	return names[counter];
}

void op_format_count(struct op_text *text, const struct op_counter_stats *counter)
{
	op_text_decimal(text, counter->rate ? counter->rate : counter->period);
	if (counter->rate)
		op_text_add(text, "hz");
}

void op_format_time(struct op_text *text, uint64_t ns)
{
	if (ns < NS_PER_SEC / 10)
		op_text_printf(text, "%.3f ms", (double)ns / NS_PER_MS);
	else
		op_text_printf(text, "%.3f s", (double)ns / NS_PER_SEC);
}

void op_format_counted(struct op_text *text, uint64_t count, const char *noun)
{
	op_text_decimal(text, count);
	op_text_printf(text, " %s%s", noun, count == 1 ? "" : "s");
}

void op_format_amount(struct op_text *text, enum op_unit unit, uint64_t weight)
{
	if (unit == OP_UNIT_EVENTS)
		op_format_counted(text, weight, "event");
	else
		op_format_time(text, weight);
}

void op_format_share(struct op_text *text, uint64_t part, uint64_t whole)
{
	const double percent = op_percent(part, whole);

	if (part && percent < 0.01)
		op_text_add(text, "under 0.01%");
	else
		op_text_printf(text, "%.2f%%", MIN(percent, 100));
}

void op_start_note(struct op_text *text, const char *prefix, const char *topic)
{
	op_text_printf(text, "%s%s: ", prefix, topic);
}
