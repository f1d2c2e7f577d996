/* How every format spells names, counters and amounts, so that they agree. */
#pragma once

#include "base/text.h"
#include "profile/frame_table.h"
#include "profile/run_stats.h"

/* As op_text_escaped. An empty name is written \x00, so that no field is ever empty. */
void op_format_name(struct op_text *text, const char *name, const char *also);

/* The last part of an image's path. */
const char *op_short_image(const char *path);

/* The counter's directory: "0", "ibs_op". */
const char *op_counter_name(uint32_t counter);

static inline bool op_counter_samples(const struct op_counter_stats *counter)
{
	return counter->enabled && (counter->period || counter->rate);
}

/* "999hz", "100000" or "0", as `count` takes it. */
void op_format_count(struct op_text *text, const struct op_counter_stats *counter);

/* "2.010 s", or "3.200 ms" below a tenth of a second. */
void op_format_time(struct op_text *text, uint64_t ns);

/* "1 sample", "2 samples". */
void op_format_counted(struct op_text *text, uint64_t count, const char *noun);

/* A weight, as a time or as "12 events". */
void op_format_amount(struct op_text *text, enum op_unit unit, uint64_t weight);

static inline double op_percent(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

/* A share that is not nothing never reads as 0.00%. */
void op_format_share(struct op_text *text, uint64_t part, uint64_t whole);
void op_start_note(struct op_text *text, const char *prefix, const char *topic);
