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

static void show_family(struct op_text *text, const struct family *family)
{
	op_text_printf(text, "# HELP oprofilefs_%s %s\n# TYPE oprofilefs_%s %s\n", family->name,
	               family->help, family->name,
	               strstr(family->name, "_total") ? "counter" : "gauge");
}

static void show_series(struct op_text *text, const struct family *family, const char *labels,
                        uint64_t amount)
{
	op_text_printf(text, "oprofilefs_%s%s ", family->name, labels);
	if (strstr(family->name, "_seconds"))
		op_show_seconds(text, amount);
	else
		op_text_decimal(text, amount);
	op_text_char(text, '\n');
}

static void show_run(struct op_text *text, const struct op_facts *facts)
{
	static const struct family lost = {
		"samples_lost_total",
		"Samples lost in the per-CPU buffers, or from buffer alone when it was full."
	};
	const struct {
		struct family family;
		uint64_t amount;
	} series[] = {
		{ { "running", "Whether a run is in progress." }, facts->state == OP_RUN_RUNNING },
		{ { "run_start_time_seconds", "When the run began, since 1970; 0 if unknown." },
		  facts->start_epoch_ns },
		{ { "run_duration_seconds", "How long the run has lasted." }, facts->duration_ns },
		{ { "cpus", "CPUs in the run." }, facts->cpus },
		{ { "warnings", "Warnings about the run; summary shows them." },
		  facts->warning_count },
		{ { "samples_received_total", "Samples taken, lost ones too." }, facts->received },
		{ { "samples_delivered_total", "Samples read from buffer." }, facts->delivered },
		{ { "samples_buffered", "Samples waiting in buffer." }, facts->buffered },
		{ { "task_records_lost_total", "Lost records of forks, execs and mappings." },
		  facts->lost_changes },
	};

	for (size_t i = 0; i < ARRAY_SIZE(series); i++) {
		show_family(text, &series[i].family);
		show_series(text, &series[i].family, "", series[i].amount);
	}
	show_family(text, &lost);
	show_series(text, &lost, "{buffer=\"cpu\"}", facts->lost_ring);
	show_series(text, &lost, "{buffer=\"event\"}",
	            facts->keeps_buffer ? facts->lost_buffer : 0);
}

enum slot_family {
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
	SLOT_FAMILIES,
};

static const struct family slot_families[SLOT_FAMILIES] = {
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

static struct value slot_value(const struct op_digest *digest, enum slot_family family)
{
	const struct op_slot_facts *slot = digest->slot;
	const bool never_ran = op_slot_never_ran(slot);
	const bool counts_only = !op_slot_samples(slot);
	const bool live_clock = slot->unit == OP_UNIT_CPU_NS && !digest->facts->replay;
	const struct value values[SLOT_FAMILIES] = {
		[EVENTS] = { slot->value, never_ran || slot->unit != OP_UNIT_EVENTS },
		[EVENT_SECONDS] = { slot->value, never_ran || slot->unit == OP_UNIT_EVENTS },
		[CPU_SECONDS] = { slot->cpu_ns, !live_clock },
		[STOLEN_SECONDS] = { slot->stolen_ns, !live_clock },
		[ENABLED] = { slot->enabled_ns },
		[RUNNING] = { slot->running_ns },
		[THROTTLES] = { slot->throttled, counts_only },
		[THROTTLED] = { slot->throttled_ns, counts_only },
		[SAMPLES] = { slot->samples, counts_only },
		[CUT] = { slot->cut, counts_only },
		[OVER_LIMIT] = { digest->gaps.over_limit_samples, counts_only },
	};

	return values[family];
}

/* A label holds the name as every other file spells it, and is then quoted as Prometheus asks. */
static bool show_labels(struct op_text *text, const struct op_digest *digest)
{
	AUTO_TEXT struct op_text name = { 0 };
	const struct op_slot_facts *slot = digest->slot;
	const char *mode = slot->kernel ? "kernel" : "user";

	op_show_name(&name, slot->event, "");
	op_text_printf(text, "{counter=\"%s\",event=\"", op_slot_name(digest->slot_number));
	for (const char *at = op_text_string(&name); *at; at++) {
		if (*at == '\\' || *at == '"')
			op_text_char(text, '\\');
		op_text_char(text, *at);
	}
	op_text_printf(text, "\",mode=\"%s\"}", slot->kernel && slot->user ? "all" : mode);
	return !name.failed && !text->failed;
}

bool op_render_metrics(const struct op_report_input *input, struct op_text *text)
{
	struct value values[OP_SLOTS][SLOT_FAMILIES];
	AUTO_TEXT struct op_text labels = { 0 };
	size_t labels_at[OP_SLOTS];

	show_run(text, input->facts);
	for (uint32_t slot = 0; slot < OP_SLOTS; slot++) {
		AUTO_DIGEST struct op_digest digest = { 0 };

		labels_at[slot] = labels.size;
		if (!op_digest_make(&digest, input, slot, OP_DIGEST_TOTALS) ||
		    !show_labels(&labels, &digest))
			return false;
		op_text_char(&labels, '\0');
		for (enum slot_family family = 0; family < SLOT_FAMILIES; family++) {
			values[slot][family] = slot_value(&digest, family);
			values[slot][family].absent |=
				!digest.slot->enabled || input->facts->state == OP_RUN_NONE;
		}
	}
	for (enum slot_family family = 0; family < SLOT_FAMILIES && !labels.failed; family++) {
		bool first = true;

		for (uint32_t slot = 0; slot < OP_SLOTS; slot++) {
			if (values[slot][family].absent)
				continue;
			if (first)
				show_family(text, &slot_families[family]);
			first = false;
			show_series(text, &slot_families[family], labels.data + labels_at[slot],
			            values[slot][family].amount);
		}
	}
	return !labels.failed;
}
