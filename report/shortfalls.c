#include "report/shortfalls.h"

#include <inttypes.h>
#include <linux/perf_event.h>

#include "report/format.h"
#include "report/stolen.h"

static const char *whole_of(const struct op_counter_stats *counter)
{
	static const char *const wholes[] = {
		[OP_UNIT_EVENTS] = "the events",
		[OP_UNIT_CPU_NS] = "the CPU time",
		[OP_UNIT_OFF_CPU_NS] = "the time off the CPU",
		[OP_UNIT_WALL_NS] = "the threads' time",
	};

	return wholes[counter->unit];
}

static void format_modes(struct op_text *text, const char *prefix,
                         const struct op_symbolized_profile *profile)
{
	const struct op_counter_stats *counter = op_symbolized_counter(profile);
	const char *mode = counter->kernel ? "user" : "kernel";

	op_start_note(text, prefix, "Left out");
	op_text_printf(text, "%s mode", mode);
	/* Only a clock counts the mode that it does not sample. */
	if (counter->weight_due && counter->unit == OP_UNIT_CPU_NS && op_counter_samples(counter))
		op_text_printf(text, ", so the profile covers %.0f%% of %s",
		               MIN(op_percent(counter->weight, counter->weight_due), 100),
		               whole_of(counter));
	if (profile->stats.replay)
		op_text_add(text, "; the recording or the settings exclude it.\n");
	else if (!counter->kernel && counter->kernel_forbidden)
		op_text_add(text, profile->stats.hide_addresses
		                          ? "; the instance's limits do not allow it.\n"
		                          : "; it takes root, CAP_PERFMON, or "
		                            "kernel.perf_event_paranoid below 2.\n");
	else if (profile->counter_number >= OP_NUMBERED_COUNTERS)
		op_text_printf(text, "; write 1 to enable_%s.\n", mode);
	else
		op_text_printf(text, "; write 1 to %s/%s and enable_%s.\n",
		               op_counter_name(profile->counter_number), mode, mode);
}

/* Whether the samples' periods should add up to what was counted. */
static bool should_add_up(const struct op_symbolized_profile *profile)
{
	const struct op_counter_stats *counter = op_symbolized_counter(profile);

	/* Clocks count the mode that they do not sample, and so does IBS, whose samples are raw. */
	if (!(counter->kernel && counter->user) &&
	    (counter->unit != OP_UNIT_EVENTS || counter->sample_type & PERF_SAMPLE_RAW))
		return false;
	/* During a run, the count is ahead of the samples that have been drained. */
	return profile->stats.state == OP_RUN_ENDED && counter->samples && counter->weight_due &&
	       !counter->throttled && !profile->stats.lost_ring &&
	       counter->running_ns >= counter->enabled_ns && !counter->unsampled_ns;
}

/* By more than chance. */
static bool falls_short(const struct op_counter_stats *counter)
{
	const uint64_t missing = counter->weight_due - MIN(counter->weight, counter->weight_due);

	return missing > counter->weight_due / 5 &&
	       missing / 20 > counter->weight / counter->samples;
}

/* To keep a rate the kernel changes the period, and in a burst of events it overshoots. */
static bool is_rough(const struct op_counter_stats *counter)
{
	return counter->unit == OP_UNIT_EVENTS && counter->rate &&
	       MAX(counter->weight, counter->weight_due) -
	                       MIN(counter->weight, counter->weight_due) >
	               counter->weight_due / 10;
}

/* Notes what the PMU could not give the event: a type of core, or a second counter. */
static void format_pmu_limits(struct op_text *text, const char *prefix,
                              const struct op_symbolized_profile *profile)
{
	const struct op_counter_stats *counter = op_symbolized_counter(profile);

	if (counter->missing_cores[0]) {
		op_start_note(text, prefix, "Left out");
		op_text_printf(text,
		               "the CPUs of %s, where this event does not count; keep the targets "
		               "on the CPUs in %s/attr, or choose an event that all cores have.\n",
		               counter->missing_cores, op_counter_name(profile->counter_number));
	}
	if (counter->estimated) {
		op_start_note(text, prefix, "Estimated");
		op_text_printf(text,
		               "sampling left no hardware counter to count the event, so its value "
		               "comes from the samples; write a period to %s/count to have it "
		               "counted.\n",
		               op_counter_name(profile->counter_number));
	}
	if (counter->unsampled_ns > counter->enabled_ns / 20000) {
		op_start_note(text, prefix, "Multiplexed");
		op_text_add(text, "the event was sampled for only ");
		op_format_share(
			text, counter->enabled_ns - MIN(counter->unsampled_ns, counter->enabled_ns),
			counter->enabled_ns);
		op_text_add(text, " of the time; enable fewer counters.\n");
	}
}

void op_format_shortfalls(struct op_text *text, const char *prefix,
                          const struct op_symbolized_profile *profile)
{
	const struct op_counter_stats *counter = op_symbolized_counter(profile);
	const char *count = profile->counter_number < OP_NUMBERED_COUNTERS ? "count" : "max_count";

	if (op_counter_never_ran(counter)) {
		op_start_note(text, prefix, "Not counted");
		op_text_add(text,
		            "the event never got a hardware counter; enable fewer counters, or "
		            "stop whatever else holds them.\n");
	} else if (op_counter_is_multiplexed(counter)) {
		op_start_note(text, prefix, "Multiplexed");
		op_text_add(text, "the event had a hardware counter for ");
		op_format_share(text, counter->running_ns, counter->enabled_ns);
		op_text_add(text,
		            " of the time, and its value is scaled; enable fewer counters.\n");
	}
	format_pmu_limits(text, prefix, profile);
	op_format_stolen_note(text, prefix, counter);
	if (counter->throttled) {
		op_start_note(text, prefix, "Throttled");
		op_text_add(text, "the kernel paused sampling ");
		op_format_counted(text, counter->throttled, "time");
		if (counter->throttled_ns && counter->enabled_ns) {
			op_text_add(text, ", for ");
			op_format_share(text, counter->throttled_ns, counter->enabled_ns);
			op_text_add(text, " of the time");
		}
		op_text_printf(text,
		               ", which its value may lack too; sample less often with %s/%s, or "
		               "raise kernel.perf_event_max_sample_rate.\n",
		               op_counter_name(profile->counter_number), count);
	}
	if (!(counter->kernel && counter->user) && !op_unit_has_waits(counter->unit))
		format_modes(text, prefix, profile);
	if (!should_add_up(profile))
		return;
	if (falls_short(counter)) {
		op_start_note(text, prefix, "Short");
		op_text_printf(text,
		               "the profile covers %.0f%% of %s, as when threads end before their "
		               "first sample; sample more often with %s/%s, or profile a cgroup.\n",
		               op_percent(counter->weight, counter->weight_due), whole_of(counter),
		               op_counter_name(profile->counter_number), count);
	} else if (is_rough(counter)) {
		op_start_note(text, prefix, "Rough");
		op_text_printf(
			text,
			"the kernel kept changing the period, so the samples stand for %" PRIu64
			" events where %" PRIu64 " were counted, and shares may be as far off; "
			"write a number to %s/%s, or give -c.\n",
			counter->weight, counter->weight_due,
			op_counter_name(profile->counter_number), count);
	}
}
