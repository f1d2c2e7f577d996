/* `timeline`: the load and the top function, slice by slice. */
#include <inttypes.h>

#include "base/parse.h"
#include "report/format.h"
#include "report/group_keys.h"
#include "report/notes.h"
#include "report/stolen.h"
#include "report/views/columns.h"
#include "report/views/views.h"
#include "report/waits.h"

enum {
	ROWS_MAX = 1000,
	BAR_WIDTH = 20,
	PEAK_MIN_ROWS = 10,
};

struct row {
	uint64_t samples;
	uint64_t weight;
	uint64_t top_weight;
	uint32_t top;  /* the key of the function with the most self time */
	uint32_t last; /* its last sample, from 1; `before` leads to the others */
};

struct chart {
	const struct op_symbolized_profile *profile;
	uint64_t first_slice;
	uint64_t slices_in_row;
	size_t count;
	uint64_t max_weight;
	struct op_group_keys keys;
	struct row rows[ROWS_MAX];
};

static struct op_group_key by_name(const struct op_symbolized_mapping *mapping,
                                   const struct op_symbolized_function *function,
                                   uint32_t line UNUSED)
{
	return (struct op_group_key){ function->name, mapping->path };
}

/* Covers the interval, or the time that it was narrowed to, in rows of 1, 2, 5, 10... slices. */
static void choose_rows(struct chart *chart)
{
	const struct op_symbolized_profile *profile = chart->profile;
	const uint64_t end_ns = MIN(profile->stats.offset_ns + profile->stats.duration_ns,
	                            profile->to_ns ?: UINT64_MAX);
	uint64_t first = MAX(profile->stats.offset_ns, profile->from_ns) / profile->slice_ns;
	uint64_t last = MIN((MAX(end_ns, 1) - 1) / profile->slice_ns, UINT32_MAX);

	for (size_t i = 0; i < profile->samples.count; i++) {
		first = MIN(first, profile->samples.items[i].slice);
		last = MAX(last, profile->samples.items[i].slice);
	}
	chart->first_slice = first;
	chart->slices_in_row = 1;
	for (unsigned turn = 0; (last - first) / chart->slices_in_row >= ROWS_MAX; turn++)
		chart->slices_in_row = chart->slices_in_row * (turn % 3 == 1 ? 5 : 4) / 2;
	chart->count = (last - first) / chart->slices_in_row + 1;
}

static uint32_t self_of(const struct op_waits *waits, const uint32_t *by_line,
                        const struct op_symbolized_sample *sample)
{
	const struct op_symbolized_stack stack = op_symbolized_stack(waits->profile, sample->stack);

	return stack.count ? by_line[op_self_of(waits, stack).line] : 0;
}

static bool fill_rows(struct chart *chart)
{
	const struct op_symbolized_profile *profile = chart->profile;
	const struct op_symbolized_sample *samples = profile->samples.items;
	AUTO_FREE uint32_t *by_line = op_group_frames(&chart->keys, profile, by_name);
	AUTO_FREE uint32_t *before = calloc(profile->samples.count + 1, sizeof(*before));
	AUTO_FREE uint64_t *weights = calloc(chart->keys.list.count + 1, sizeof(*weights));
	AUTO_WAITS struct op_waits waits = { 0 };

	if (!by_line || !before || !weights || !op_waits_open(&waits, profile))
		return false;
	for (uint32_t id = 1; id <= profile->samples.count; id++) {
		struct row *row = &chart->rows[(samples[id - 1].slice - chart->first_slice) /
		                               chart->slices_in_row];

		before[id] = row->last;
		row->last = id;
		row->samples += samples[id - 1].samples;
		row->weight += samples[id - 1].weight;
		chart->max_weight = MAX(chart->max_weight, row->weight);
	}
	for (struct row *row = chart->rows; row < chart->rows + chart->count; row++) {
		for (uint32_t id = row->last; id; id = before[id])
			weights[self_of(&waits, by_line, &samples[id - 1])] +=
				samples[id - 1].weight;
		for (uint32_t id = row->last; id; id = before[id]) {
			const uint32_t key = self_of(&waits, by_line, &samples[id - 1]);

			/* A tie goes by name, so that a saved profile gives the same. */
			if (key && weights[key] &&
			    (weights[key] > row->top_weight ||
			     (weights[key] == row->top_weight &&
			      op_group_key_compare(op_group_keys_at(&chart->keys, key),
			                           op_group_keys_at(&chart->keys, row->top)) <
			              0))) {
				row->top = key;
				row->top_weight = weights[key];
			}
			weights[key] = 0;
		}
	}
	return true;
}

static uint64_t start_of(const struct chart *chart, size_t row)
{
	return (chart->first_slice + row * chart->slices_in_row) * chart->profile->slice_ns;
}

/* Returns CPUs or threads for a time, and otherwise events a second. */
static double load_of(const struct chart *chart, uint64_t weight, size_t rows)
{
	const struct op_symbolized_profile *profile = chart->profile;
	const double ns = (double)rows * (double)chart->slices_in_row * (double)profile->slice_ns;
	const bool is_time = op_symbolized_counter(profile)->unit != OP_UNIT_EVENTS;

	return (double)op_own_weight(profile, weight) / ns * (is_time ? 1 : NS_PER_SEC);
}

static int compare_weights(const void *left, const void *right)
{
	const uint64_t a = *(const uint64_t *)left;
	const uint64_t b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

/* Names the stretch of rows with the most load above a level halfway from the median to the top. */
static void format_peak(struct op_text *text, const struct chart *chart)
{
	uint64_t sorted[ROWS_MAX];
	struct stretch {
		size_t first, count;
		double excess;
		uint64_t weight;
	} best = { 0 }, now = { 0 };

	for (size_t i = 0; i < chart->count; i++)
		sorted[i] = chart->rows[i].weight;
	qsort(sorted, chart->count, sizeof(*sorted), compare_weights);
	const uint64_t median = sorted[chart->count / 2];

	if (chart->count < PEAK_MIN_ROWS || chart->max_weight - median <= median / 2)
		return;
	for (size_t i = 0; i < chart->count; i++) {
		if (now.excess <= 0)
			now = (struct stretch){ i };
		now.count++;
		now.weight += chart->rows[i].weight;
		now.excess += (double)chart->rows[i].weight -
		              ((double)median + (double)chart->max_weight) / 2;
		if (now.excess > best.excess)
			best = now;
	}
	op_text_add(text, "# Peak: time=");
	op_format_seconds(text, start_of(chart, best.first));
	op_text_char(text, '-');
	op_format_seconds(text, start_of(chart, best.first + best.count));
	op_text_printf(text, " has a load of %.2f; the median is %.2f.\n",
	               load_of(chart, best.weight, MAX(best.count, 1)), load_of(chart, median, 1));
}

static void format_clock(struct op_text *text, const struct op_run_stats *stats, uint64_t in_run)
{
	const uint64_t ms = (stats->start_epoch_ns - stats->offset_ns + in_run) / NS_PER_MS;

	if (stats->start_epoch_ns)
		op_text_printf(text, "%02u:%02u:%02u.%03u", (unsigned)(ms / 3600000 % 24),
		               (unsigned)(ms / 60000 % 60), (unsigned)(ms / 1000 % 60),
		               (unsigned)(ms % 1000));
	else
		op_text_printf(text, "%-12s", "-");
}

static void format_row(struct op_text *text, const struct chart *chart, size_t index)
{
	static const char bar[BAR_WIDTH + 1] = "====================";
	const struct row *row = &chart->rows[index];
	const double filled = op_percent(row->weight, chart->max_weight) / 100 * BAR_WIDTH;

	op_text_printf(text, "%9.2f  ", (double)start_of(chart, index) / NS_PER_SEC);
	format_clock(text, &chart->profile->stats, start_of(chart, index));
	/* An empty bar has a dot, so that splitting at blanks always gives the same columns. */
	op_text_printf(text, " %10.2f %8" PRIu64 "  %-*.*s  ", load_of(chart, row->weight, 1),
	               row->samples, BAR_WIDTH, MAX((int)(filled + 0.5), 1),
	               filled >= 0.5 ? bar : ".");
	if (row->top)
		op_format_name(text, op_group_keys_at(&chart->keys, row->top)->name, "");
	else
		op_text_char(text, '-');
	op_text_char(text, '\n');
}

static void format_chart(struct op_text *text, const struct chart *chart)
{
	static const char *const loads[] = {
		[OP_UNIT_EVENTS] = "events a second",
		[OP_UNIT_CPU_NS] = "CPUs in use",
		[OP_UNIT_OFF_CPU_NS] = "threads waiting",
		[OP_UNIT_WALL_NS] = "threads",
	};
	const struct op_symbolized_profile *profile = chart->profile;

	op_format_origin(text, "# ", &profile->stats);
	op_text_add(text, "# Rows: ");
	op_format_seconds(text, chart->slices_in_row * profile->slice_ns);
	op_text_printf(text, " s each%s; load is %s.\n",
	               chart->slices_in_row > 1 ? ", and finer in time=FROM-TO/" : "",
	               loads[op_symbolized_counter(profile)->unit]);
	format_peak(text, chart);
	op_text_printf(text, "# seconds  %-12s %10s %8s  %-*s  top function\n", "UTC", "load",
	               "samples", BAR_WIDTH, "bar");
	for (size_t i = 0; i < chart->count; i++)
		format_row(text, chart, i);
}

bool op_render_timeline(const struct op_symbolized_profile *profile, struct op_text *text)
{
	op_format_heading(text, profile);
	op_format_time_note(text, "# ", profile);
	if (!profile->total.samples || !profile->slice_ns)
		return true;
	AUTO_FREE struct chart *chart = calloc(1, sizeof(*chart));

	if (!chart)
		return false;
	chart->profile = profile;
	choose_rows(chart);
	const bool filled = fill_rows(chart);

	if (filled)
		format_chart(text, chart);
	op_group_keys_free(&chart->keys);
	return filled;
}
