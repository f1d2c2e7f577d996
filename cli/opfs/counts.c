#include "cli/opfs/counts.h"

#include <math.h>
#include <stdio.h>

#include "base/parse.h"
#include "base/ratios.h"
#include "cli/opfs/files.h"

#define PREFIX "oprofilefs_"

/* Takes the event and the mode from the labels after `event="`. */
static void take_labels(struct opfs_count *count, const char *at)
{
	size_t size = 0;

	for (; *at && *at != '"' && size + 1 < sizeof(count->event); at++) {
		at += *at == '\\' && at[1];
		count->event[size++] = *at;
	}
	count->event[size] = '\0';
	snprintf(count->modes, sizeof(count->modes), "%s",
	         strstr(at, "mode=\"user\"")     ? ":u"
	         : strstr(at, "mode=\"kernel\"") ? ":k"
	                                         : "");
}

static void take_line(struct opfs_counts *counts, const char *line)
{
	static const char first_label[] = "{counter=\"";
	const char *figure = strrchr(line, ' ');
	const char *labels = strstr(line, first_label);
	const char *event = labels ? strstr(labels, "event=\"") : NULL;

	if (op_starts_with(line, PREFIX "run_duration_seconds "))
		op_parse_seconds(figure + 1, &counts->elapsed_ns, NULL);
	const unsigned number = labels ? (unsigned)(labels[strlen(first_label)] - '0') : 0;

	if (!event || !figure || number >= OP_NUMBERED_COUNTERS)
		return;
	struct opfs_count *count = &counts->counters[number];

	take_labels(count, event + strlen("event=\""));
	if (op_starts_with(line, PREFIX "events_total{"))
		count->value = strtoull(figure + 1, NULL, 10);
	else if (op_starts_with(line, PREFIX "event_seconds_total{"))
		count->is_time = op_parse_seconds(figure + 1, &count->value, NULL) == 0;
	else if (op_starts_with(line, PREFIX "stolen_seconds_total{"))
		op_parse_seconds(figure + 1, &count->stolen_ns, NULL);
	else if (op_starts_with(line, PREFIX "enabled_seconds_total{"))
		op_parse_seconds(figure + 1, &count->enabled_ns, NULL);
	else if (op_starts_with(line, PREFIX "scheduled_seconds_total{"))
		op_parse_seconds(figure + 1, &count->running_ns, NULL);
}

int opfs_counts_read(struct opfs_counts *counts, int dir, struct op_error *err)
{
	AUTO_TEXT struct op_text metrics = { 0 };
	const int result = opfs_read(dir, "metrics", &metrics, err);

	*counts = (struct opfs_counts){ 0 };
	if (result < 0 || !*op_text_string(&metrics))
		return result;
	for (char *rest = metrics.data, *line; (line = strsep(&rest, "\n"));)
		take_line(counts, line);
	return 0;
}

int opfs_counts_read_notes(struct opfs_counts *counts, int dir, struct op_error *err)
{
	AUTO_TEXT struct op_text summary = { 0 };
	const int result = opfs_read(dir, "summary", &summary, err);
	const char *elapsed = strstr(op_text_string(&summary), " s   elapsed");
	const char *end = elapsed ? strchr(elapsed, '\n') : NULL;

	snprintf(counts->notes, sizeof(counts->notes), "%s", end ? end + 1 : "");
	return result;
}

/* What is shown of one counter. */
struct figure {
	long double value;
	double share; /* of the time that it had a counter */
	double error; /* relative; negative if there is none */
};

static double share_of(uint64_t running_ns, uint64_t enabled_ns)
{
	return running_ns >= enabled_ns ? 1 : (double)running_ns / (double)enabled_ns;
}

static long double unscaled(const struct opfs_count *count)
{
	return (long double)(count->value - MIN(count->value, count->stolen_ns)) *
	       share_of(count->running_ns, count->enabled_ns);
}

static void format_ratio(struct op_text *text, const struct opfs_counts *counts,
                         const struct figure *figures, size_t index)
{
	const struct opfs_count *part = &counts->counters[index];

	for (size_t i = 0; i < OP_NUMBERED_COUNTERS; i++) {
		const struct opfs_count *whole = &counts->counters[i];
		const struct op_ratio *ratio =
			op_ratio_between((struct op_event_id){ part->event, UINT32_MAX },
		                         (struct op_event_id){ whole->event, UINT32_MAX });

		/* Events with a PMU's name may be of different types of core. */
		if (ratio && figures[i].value > 0 && strcmp(part->modes, whole->modes) == 0 &&
		    !strchr(part->event, '/') && !strchr(whole->event, '/')) {
			op_text_printf(text, "  # %.2Lf%s",
			               ratio->scale * figures[index].value / figures[i].value,
			               ratio->words);
			return;
		}
	}
}

static void format_line(struct op_text *text, const struct opfs_counts *counts,
                        const struct figure *figures, size_t index)
{
	const struct opfs_count *count = &counts->counters[index];
	const struct figure *figure = &figures[index];

	if (figure->share <= 0)
		op_text_printf(text, "%18s     ", "<not counted>");
	else if (count->is_time)
		op_text_printf(text, "%18.2Lf ms  ", figure->value / NS_PER_MS);
	else
		op_text_printf(text, "%18.0Lf     ", figure->value);
	op_text_printf(text, "%-24s",
	               OPFS_PATH("%s%s", count->event, count->is_time ? "" : count->modes));
	if (figure->error >= 0)
		op_text_printf(text, "  ( +- %5.2f%% )", 100 * figure->error);
	if (figure->share > 0)
		format_ratio(text, counts, figures, index);
	if (figure->share > 0 && figure->share < 0.99995)
		op_text_printf(text, "  (ran %.2f%% of the time)", 100 * figure->share);
	while (text->size && text->data[text->size - 1] == ' ')
		text->size--;
	op_text_char(text, '\n');
}

static uint64_t growth(uint64_t before, uint64_t now)
{
	return now - MIN(before, now);
}

void opfs_counts_format_interval(struct op_text *text, const struct opfs_counts *before,
                                 const struct opfs_counts *now)
{
	struct figure figures[OP_NUMBERED_COUNTERS];

	if (!before->elapsed_ns)
		op_text_printf(text, "#%13s%18s     %s\n", "time", "count", "event");
	for (size_t i = 0; i < OP_NUMBERED_COUNTERS; i++) {
		const struct opfs_count *from = &before->counters[i];
		const struct opfs_count *to = &now->counters[i];
		const double share = share_of(growth(from->running_ns, to->running_ns),
		                              growth(from->enabled_ns, to->enabled_ns));
		const long double counted = MAX(unscaled(to) - unscaled(from), 0);

		figures[i] = (struct figure){ share > 0 ? counted / share : 0, share, -1 };
	}
	for (size_t i = 0; i < OP_NUMBERED_COUNTERS; i++) {
		if (!now->counters[i].event[0])
			continue;
		op_text_printf(text, "%14.6f", (double)now->elapsed_ns / NS_PER_SEC);
		format_line(text, now, figures, i);
	}
}

/* Welford's method. */
struct mean {
	uint32_t count;
	long double value;
	long double squares;
};

static void mean_add(struct mean *mean, long double value)
{
	const long double step = value - mean->value;

	mean->value += step / ++mean->count;
	mean->squares += step * (value - mean->value);
}

/* The standard error as a part of the mean, which is what perf stat shows. */
static double relative_error(const struct mean *mean)
{
	if (mean->count < 2 || mean->value <= 0)
		return -1;
	return sqrt((double)(mean->squares / (mean->count - 1) / mean->count)) /
	       (double)mean->value;
}

/* A run in which the event never had a counter says nothing of its count. */
static struct figure mean_of(const struct opfs_counts *runs, uint32_t count, size_t index)
{
	struct mean mean = { 0 };
	double shares = 0;

	for (uint32_t i = 0; i < count; i++) {
		const struct opfs_count *one = &runs[i].counters[index];
		const double share = share_of(one->running_ns, one->enabled_ns);

		if (share > 0)
			mean_add(&mean, growth(one->stolen_ns, one->value));
		shares += share;
	}
	return (struct figure){ mean.value, shares / count, relative_error(&mean) };
}

void opfs_counts_format_means(struct op_text *text, const struct opfs_counts *runs, uint32_t count)
{
	const struct opfs_counts *last = &runs[count - 1];
	struct figure figures[OP_NUMBERED_COUNTERS];
	struct mean elapsed = { 0 };

	op_text_printf(text, "Mean counts of %u run%s:\n\n", count, count == 1 ? "" : "s");
	for (size_t i = 0; i < OP_NUMBERED_COUNTERS; i++)
		figures[i] = mean_of(runs, count, i);
	for (size_t i = 0; i < OP_NUMBERED_COUNTERS; i++)
		if (last->counters[i].event[0])
			format_line(text, last, figures, i);
	for (uint32_t i = 0; i < count; i++)
		mean_add(&elapsed, runs[i].elapsed_ns);
	op_text_printf(text, "\n%18.6Lf s   elapsed", elapsed.value / NS_PER_SEC);
	if (count > 1)
		op_text_printf(text, "%17s  ( +- %5.2f%% )", "", 100 * relative_error(&elapsed));
	op_text_char(text, '\n');
	while (count > 1 && !runs[count - 1].notes[0])
		count--;
	if (runs[count - 1].notes[0])
		op_text_printf(text, "\nOf run %u:\n%s", count, runs[count - 1].notes);
}
