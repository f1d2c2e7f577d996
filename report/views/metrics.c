/* `metrics`, in Prometheus's text format. It needs no names, so a scrape never waits for any. */
#include "base/parse.h"
#include "report/format.h"
#include "report/views/views.h"

/* A series' value: a count, or nanoseconds that are shown as seconds. */
struct value {
	uint64_t amount;
	bool absent;
};

struct family {
	const char *name; /* after oprofilefs_; _total makes it a counter, _seconds a time */
	const char *help;
};

static void format_family(struct op_text *text, const struct family *family)
{
	op_text_printf(text, "# HELP oprofilefs_%s %s\n# TYPE oprofilefs_%s %s\n", family->name,
	               family->help, family->name,
	               strstr(family->name, "_total") ? "counter" : "gauge");
}

static void format_series(struct op_text *text, const struct family *family, const char *labels,
                          uint64_t amount)
{
	op_text_printf(text, "oprofilefs_%s%s ", family->name, labels);
	if (strstr(family->name, "_seconds"))
		op_format_seconds(text, amount);
	else
		op_text_decimal(text, amount);
	op_text_char(text, '\n');
}

static void format_run(struct op_text *text, const struct op_run_stats *stats)
{
	static const struct family lost = {
		"samples_lost_total",
		"Samples lost in the per-CPU buffers, or from buffer alone when it was full."
	};
	const struct {
		struct family family;
		uint64_t amount;
	} series[] = {
		{ { "running", "Whether a run is in progress." }, stats->state == OP_RUN_RUNNING },
		{ { "run_start_time_seconds", "When the run began, since 1970; 0 if unknown." },
		  stats->start_epoch_ns },
		{ { "run_duration_seconds", "How long the run has lasted." }, stats->duration_ns },
		{ { "cpus", "CPUs in the run." }, stats->cpus },
		{ { "warnings", "Warnings about the run; summary shows them." },
		  stats->warning_count },
		{ { "samples_received_total", "Samples taken, lost ones too." }, stats->received },
		{ { "samples_delivered_total", "Samples read from buffer." }, stats->delivered },
		{ { "samples_buffered", "Samples waiting in buffer." }, stats->buffered },
		{ { "task_records_lost_total", "Lost records of forks, execs and mappings." },
		  stats->lost_sideband },
	};

	for (size_t i = 0; i < ARRAY_SIZE(series); i++) {
		format_family(text, &series[i].family);
		format_series(text, &series[i].family, "", series[i].amount);
	}
	format_family(text, &lost);
	format_series(text, &lost, "{buffer=\"cpu\"}", stats->lost_ring);
	format_series(text, &lost, "{buffer=\"event\"}",
	              stats->keeps_buffer ? stats->lost_buffer : 0);
}

enum counter_family {
	EVENTS,
	EVENT_SECONDS,
	CPU_SECONDS,
	STOLEN_SECONDS,
	ENABLED,
	RUNNING,
	THROTTLES,
	THROTTLED,
	SAMPLES,
	CUT,
	OVER_LIMIT,
	COUNTER_FAMILIES,
};

static const struct family counter_families[COUNTER_FAMILIES] = {
	[EVENTS] = { "events_total", "Events counted, scaled if multiplexed." },
	[EVENT_SECONDS] = { "event_seconds_total", "Time counted by a clock or by off-cpu." },
	[CPU_SECONDS] = { "cpu_seconds_total", "The part of a clock's time in which targets ran." },
	[STOLEN_SECONDS] = { "stolen_seconds_total",
	                     "The part that the hypervisor took from them." },
	[ENABLED] = { "enabled_seconds_total", "Time that the event was enabled, over all CPUs." },
	[RUNNING] = { "scheduled_seconds_total", "The part of that time in which it was counted." },
	[THROTTLES] = { "throttles_total", "Times that the kernel paused sampling." },
	[THROTTLED] = { "throttled_seconds_total", "Time for which it paused sampling." },
	[SAMPLES] = { "profile_samples_total", "Samples that reached the profiles." },
	[CUT] = { "profile_cut_samples_total", "Those whose stacks stop short of their root." },
	[OVER_LIMIT] = { "profile_over_limit_samples",
	                 "Samples of the present profile that did not fit in profile_memory." },
};

static struct value counter_value(const struct op_symbolized_profile *profile,
                                  enum counter_family family)
{
	const struct op_counter_stats *counter = op_symbolized_counter(profile);
	const bool never_ran = op_counter_never_ran(counter);
	const bool counts_only = !op_counter_samples(counter);
	const bool live_clock = counter->unit == OP_UNIT_CPU_NS && !profile->stats.replay;
	const struct value values[COUNTER_FAMILIES] = {
		[EVENTS] = { counter->value, never_ran || counter->unit != OP_UNIT_EVENTS },
		[EVENT_SECONDS] = { counter->value, never_ran || counter->unit == OP_UNIT_EVENTS },
		[CPU_SECONDS] = { counter->cpu_ns, !live_clock },
		[STOLEN_SECONDS] = { counter->stolen_ns, !live_clock },
		[ENABLED] = { counter->enabled_ns },
		[RUNNING] = { counter->running_ns },
		[THROTTLES] = { counter->throttled, counts_only },
		[THROTTLED] = { counter->throttled_ns, counts_only },
		[SAMPLES] = { counter->samples, counts_only },
		[CUT] = { counter->cut, counts_only },
		[OVER_LIMIT] = { profile->gaps.over_limit_samples, counts_only },
	};

	return values[family];
}

/* A label holds the name as every other file spells it, and is then quoted as Prometheus asks. */
static bool format_labels(struct op_text *text, const struct op_symbolized_profile *profile)
{
	AUTO_TEXT struct op_text name = { 0 };
	const struct op_counter_stats *counter = op_symbolized_counter(profile);
	const char *mode = counter->kernel ? "kernel" : "user";

	op_format_name(&name, counter->event, "");
	op_text_printf(text, "{counter=\"%s\",event=\"", op_counter_name(profile->counter_number));
	for (const char *at = op_text_string(&name); *at; at++) {
		if (*at == '\\' || *at == '"')
			op_text_char(text, '\\');
		op_text_char(text, *at);
	}
	op_text_printf(text, "\",mode=\"%s\"}", counter->kernel && counter->user ? "all" : mode);
	return !name.failed && !text->failed;
}

bool op_render_metrics(const struct op_symbolized_profile profiles[OP_COUNTERS],
                       struct op_text *text)
{
	const struct op_run_stats *stats = &profiles[0].stats;
	struct value values[OP_COUNTERS][COUNTER_FAMILIES];
	AUTO_TEXT struct op_text labels = { 0 };
	size_t labels_at[OP_COUNTERS];

	format_run(text, stats);
	for (uint32_t counter = 0; counter < OP_COUNTERS; counter++) {
		const struct op_symbolized_profile *profile = &profiles[counter];

		labels_at[counter] = labels.size;
		if (!format_labels(&labels, profile))
			return false;
		op_text_char(&labels, '\0');
		for (enum counter_family family = 0; family < COUNTER_FAMILIES; family++) {
			values[counter][family] = counter_value(profile, family);
			values[counter][family].absent |=
				!stats->counters[counter].enabled || stats->state == OP_RUN_NONE;
		}
	}
	for (enum counter_family family = 0; family < COUNTER_FAMILIES && !labels.failed;
	     family++) {
		bool first = true;

		for (uint32_t counter = 0; counter < OP_COUNTERS; counter++) {
			if (values[counter][family].absent)
				continue;
			if (first)
				format_family(text, &counter_families[family]);
			first = false;
			format_series(text, &counter_families[family],
			              labels.data + labels_at[counter],
			              values[counter][family].amount);
		}
	}
	return !labels.failed;
}
