/* `summary`: the counts with figures derived from them, the sample totals, and what was missed. */
#include <inttypes.h>

#include "report/format.h"
#include "report/notes.h"
#include "report/stolen.h"
#include "report/views/group_columns.h"
#include "report/views/views.h"

/* A whole that was counted in one group with the part is of the same instants, and so is best. */
static bool format_ratio(struct op_text *text, const struct op_run_stats *stats,
                         const struct op_counter_stats *counter)
{
	const uint32_t own = 1U << (counter - stats->counters);
	const struct op_counter_stats *best = NULL;

	for (uint32_t i = 0; i < OP_COUNTERS; i++) {
		const struct op_counter_stats *whole = &stats->counters[i];

		if (whole->value && op_ratio_of_counters(counter, whole) &&
		    (!best || whole->members & own || counter->members >> i & 1))
			best = whole;
	}
	const struct op_ratio *ratio = best ? op_ratio_of_counters(counter, best) : NULL;

	if (ratio)
		op_text_printf(text, "  # %.2f%s",
		               ratio->scale * (double)counter->value / (double)best->value,
		               ratio->words);
	return ratio;
}

/* Returns a counter's value, less the time that was stolen. */
static uint64_t own_value(const struct op_counter_stats *counter)
{
	return counter->value - MIN(counter->value, op_stolen_ns(counter));
}

static uint64_t cpu_time(const struct op_run_stats *stats)
{
	for (uint32_t i = 0; i < OP_COUNTERS; i++)
		if (stats->counters[i].enabled && stats->counters[i].unit == OP_UNIT_CPU_NS)
			return own_value(&stats->counters[i]);
	return 0;
}

static void format_rate(struct op_text *text, const struct op_run_stats *stats,
                        const struct op_counter_stats *counter)
{
	static const char *const prefixes[] = { "", " K", " M", " G" };
	const uint64_t cpu_ns = cpu_time(stats);
	double per_ns = (double)own_value(counter) / (double)stats->duration_ns;
	size_t power = 0;

	if (counter->unit != OP_UNIT_EVENTS) {
		op_text_printf(text, "  # %.3f %s", per_ns,
		               counter->unit == OP_UNIT_CPU_NS    ? "CPUs utilized"
		               : counter->unit == OP_UNIT_WALL_NS ? "threads"
		                                                  : "threads waiting");
		return;
	}
	if (cpu_ns)
		per_ns = (double)counter->value / (double)cpu_ns;
	if (cpu_ns && !counter->missing_cores[0] && op_counter_is_cycles(counter)) {
		op_text_printf(text, "  # %.3f GHz", per_ns);
		return;
	}
	double rate = per_ns * NS_PER_SEC;

	for (; rate >= 1000 && power + 1 < ARRAY_SIZE(prefixes); power++)
		rate /= 1000;
	op_text_printf(text, "  # %.3f%s per %s", rate, prefixes[power],
	               cpu_ns ? "CPU second" : "second");
}

static void format_counter(struct op_text *text, const struct op_run_stats *stats,
                           const struct op_counter_stats *counter)
{
	const bool counted = !op_counter_never_ran(counter);

	if (!counted)
		op_text_printf(text, "%18s     ", "<not counted>");
	else if (counter->unit == OP_UNIT_EVENTS)
		op_text_printf(text, "%18" PRIu64 "     ", counter->value);
	else
		op_text_printf(text, "%18.2f ms  ", (double)own_value(counter) / NS_PER_MS);
	const size_t start = text->size;

	op_format_name(text, counter->event, "");
	if (counter->kernel != counter->user && counter->unit == OP_UNIT_EVENTS)
		op_text_add(text, counter->user ? ":u" : ":k");
	if (counted && stats->duration_ns) {
		op_text_printf(text, "%*s", (int)(24 - MIN(text->size - start, 24)), "");
		if (!format_ratio(text, stats, counter))
			format_rate(text, stats, counter);
	}
	if (op_counter_is_multiplexed(counter))
		op_text_printf(text, "  (ran %.2f%% of the time)",
		               op_percent(counter->running_ns, counter->enabled_ns));
	op_text_char(text, '\n');
	if (op_stolen_ns(counter))
		op_text_printf(text, "%18.2f ms  stolen\n", (double)counter->stolen_ns / NS_PER_MS);
}

static void format_totals(struct op_text *text, const struct op_run_stats *stats)
{
	op_text_printf(text,
	               "\nSamples: %" PRIu64 " received, %" PRIu64 " delivered, %" PRIu64
	               " buffered, %" PRIu64 " lost per CPU, %" PRIu64 " %s\n",
	               stats->received, stats->delivered, stats->buffered, stats->lost_ring,
	               stats->lost_buffer,
	               stats->keeps_buffer ? "lost from buffer" : "not buffered");
	if (stats->lost_buffer && stats->keeps_buffer)
		op_text_printf(text,
		               "Buffer full: %.2f%% of the samples are in the profiles but not in "
		               "buffer; read it during the run, or raise buffer_size.\n",
		               op_percent(stats->lost_buffer, stats->received));
}

static bool format_counter_notes(struct op_text *text, const struct op_symbolized_profile *profile)
{
	const struct op_counter_stats *counter = op_symbolized_counter(profile);
	const bool samples = op_counter_samples(counter);
	/* A summary is of the whole run, but the profile only goes back to the last rotation. */
	const bool rotated = counter->samples > profile->total.samples;
	struct op_symbolized_profile whole = { .stats = profile->stats,
		                               .counter_number = profile->counter_number,
		                               .total = profile->total };
	AUTO_TEXT struct op_text notes = { 0 };

	if (rotated) {
		whole.total.samples = counter->samples;
		whole.total.weight = counter->weight;
	}
	if (samples)
		op_format_empty_note(&notes, "  ", &whole);
	op_format_counter_notes(&notes, "  ", profile);
	op_format_gap_notes(&notes, "  ", profile);
	if (!samples && !notes.size)
		return !notes.failed;
	op_text_printf(text, "\n%s/ ", op_counter_name(profile->counter_number));
	if (samples)
		op_format_title(text, &whole);
	else
		op_format_name(text, counter->event, "");
	if (rotated)
		op_text_printf(text, "; the profile has the %" PRIu64 " since the last rotate",
		               profile->total.samples);
	op_text_printf(text, "\n%s", op_text_string(&notes));
	return !notes.failed;
}

bool op_render_summary(const struct op_symbolized_profile profiles[OP_COUNTERS],
                       struct op_text *text)
{
	const struct op_run_stats *stats = &profiles[0].stats;
	bool samples = false;

	if (stats->state == OP_RUN_NONE) {
		op_text_add(text,
		            "There has been no run; write 1 to 0/enabled, then 1 to enable.\n");
		op_format_run_notes(text, "", stats);
		return true;
	}
	op_text_add(text, "Counts for ");
	op_text_escaped(text, stats->target, "");
	op_text_add(text, stats->state == OP_RUN_RUNNING ? ", still running:\n\n" : ":\n\n");
	for (uint32_t i = 0; i < OP_COUNTERS; i++) {
		if (stats->counters[i].enabled)
			format_counter(text, stats, &stats->counters[i]);
		samples |= op_counter_samples(&stats->counters[i]);
	}
	op_text_printf(text, "\n%18.6f s   elapsed, on ", (double)stats->duration_ns / NS_PER_SEC);
	op_format_counted(text, stats->cpus, "CPU");
	op_text_char(text, '\n');
	if (samples)
		format_totals(text, stats);
	op_format_run_notes(text, "", stats);
	for (uint32_t i = 0; i < OP_COUNTERS; i++)
		if (stats->counters[i].enabled && !format_counter_notes(text, &profiles[i]))
			return false;
	return true;
}
