#include "report/notes.h"

#include <inttypes.h>

#include "report/causes.h"
#include "report/format.h"
#include "report/stolen.h"

enum {
	MAX_FILES_NAMED = 3, /* in one note */
};

void op_show_title(struct op_text *text, const struct op_digest *digest)
{
	const struct op_slot_facts *slot = digest->slot;
	const struct op_facts *facts = digest->facts;
	const uint64_t stolen = op_stolen_weight(slot, digest->weight);

	if (facts->state == OP_RUN_NONE || !slot->enabled) {
		op_text_add(text, "No profile");
		return;
	}
	op_show_name(text, slot->event, "");
	if (slot->unit != OP_UNIT_OFF_CPU_NS && (slot->rate || slot->period > 1)) {
		op_text_add(text, slot->rate ? " at " : ", a sample every ");
		op_show_count(text, slot);
		op_text_add(text, !slot->rate && slot->unit == OP_UNIT_CPU_NS ? " ns" : "");
	}
	op_text_add(text, ": ");
	op_show_counted(text, digest->samples, "sample");
	op_text_add(text, " (");
	op_show_amount(text, slot->unit, digest->weight - stolen);
	if (slot->unit != OP_UNIT_EVENTS)
		op_text_add(text, slot->unit == OP_UNIT_CPU_NS ? " of CPU time" : " off the CPU");
	if (stolen) {
		op_text_add(text, ", ");
		op_show_time(text, stolen);
		op_text_add(text, " stolen");
	}
	op_text_add(text, ") in ");
	op_show_time(text, facts->duration_ns);
	op_text_add(text, facts->state == OP_RUN_RUNNING ? " so far" : "");
	if (*facts->target) {
		op_text_add(text, ", on ");
		op_text_escaped(text, facts->target, "");
	}
}

/* A share that is not nothing never reads as 0.00%. */
static void show_share(struct op_text *text, uint64_t part, uint64_t whole)
{
	const double percent = op_percent(part, whole);

	if (part && percent < 0.01)
		op_text_add(text, "under 0.01%");
	else
		op_text_printf(text, "%.2f%%", MIN(percent, 100));
}

static void start_note(struct op_text *text, const char *prefix, const char *topic)
{
	op_text_printf(text, "%s%s: ", prefix, topic);
}

void op_show_run_notes(struct op_text *text, const char *prefix, const struct op_facts *facts)
{
	uint64_t taken = facts->lost_ring;

	for (uint32_t i = 0; i < OP_SLOTS; i++)
		taken += facts->slots[i].samples;
	if (facts->lost_ring) {
		start_note(text, prefix, "Lost");
		op_text_add(text, facts->lost_is_bound ? "at most " : "");
		show_share(text, facts->lost_ring, taken);
		op_text_printf(text, " of the samples (%" PRIu64 ") %s.\n", facts->lost_ring,
		               facts->replay
		                       ? "were lost when the recording was made; record again "
		                         "with larger buffers"
		                       : "overflowed the per-CPU buffers; raise cpu_buffer_size "
		                         "or sample less often");
	}
	if (facts->lost_changes) {
		start_note(text, prefix, "Lost");
		op_show_counted(text, facts->lost_changes, "record");
		op_text_add(text,
		            " of forks, execs and mappings came faster than they were read, so "
		            "some names may be missing; profile fewer processes.\n");
	}
	for (uint32_t i = 0; i < MIN(facts->warning_count, OP_WARNINGS_MAX); i++) {
		start_note(text, prefix, "Warning");
		op_text_escaped(text, facts->warnings[i], "");
		op_text_char(text, '\n');
	}
}

static void show_why_empty(struct op_text *text, const struct op_digest *digest)
{
	const struct op_slot_facts *slot = digest->slot;
	const char *name = op_slot_name(digest->slot_number);
	const bool ibs = digest->slot_number >= OP_COUNTERS;

	if (digest->facts->awaits_rotate)
		op_text_add(text,
		            "there has been no rotate in this run; write 1 to rotate, or read "
		            "profile/.\n");
	else if (digest->facts->state == OP_RUN_NONE)
		op_text_printf(text, "there has been no run; write 1 to %s/%s, then 1 to enable.\n",
		               name, ibs ? "enable" : "enabled");
	else if (!slot->enabled)
		op_text_printf(text,
		               "this counter was not in the run; write 1 to %s/%s before enable.\n",
		               name, ibs ? "enable" : "enabled");
	else if (!op_slot_samples(slot))
		op_text_printf(text,
		               "this counter only counts; write auto to %s/count for samples.\n",
		               name);
	else if (digest->sums.row_count && !digest->sums.access_count)
		op_text_printf(text,
		               "these samples have no data addresses; use mem-loads, mem-stores, "
		               "page-faults or a breakpoint, with %s/precise above 0.\n",
		               name);
	else if (op_slot_never_ran(slot))
		op_text_add(text, "the event was never counted.\n");
	else if (digest->facts->lost_ring && !digest->facts->lost_is_bound)
		op_text_add(text, "no sample was kept.\n");
	else if (digest->facts->state == OP_RUN_RUNNING)
		op_text_add(text, "no sample has come yet.\n");
	else if (digest->facts->replay)
		op_text_add(text, "the recording has no sample of this event for these targets.\n");
	else if (slot->unit == OP_UNIT_OFF_CPU_NS)
		op_text_add(text, "no target began or ended a wait; run for longer.\n");
	else if (!slot->value)
		op_text_add(text,
		            "the event never happened in the targets; check pids, cgroup, cpus "
		            "and the modes, or run for longer.\n");
	else
		op_text_printf(
			text,
			"the targets did too little to be sampled; run for longer, or sample "
			"more often with %s/count.\n",
			name);
}

static const char *whole_of(const struct op_slot_facts *slot)
{
	static const char *const wholes[] = {
		[OP_UNIT_EVENTS] = "the events",
		[OP_UNIT_CPU_NS] = "the CPU time",
		[OP_UNIT_OFF_CPU_NS] = "the time off the CPU",
	};

	return wholes[slot->unit];
}

static void show_modes(struct op_text *text, const char *prefix, const struct op_digest *digest)
{
	const struct op_slot_facts *slot = digest->slot;
	const char *mode = slot->kernel ? "user" : "kernel";

	start_note(text, prefix, "Left out");
	op_text_printf(text, "%s mode", mode);
	/* Only a clock counts the mode that it does not sample. */
	if (slot->weight_due && slot->unit == OP_UNIT_CPU_NS && op_slot_samples(slot))
		op_text_printf(text, ", so the profile covers %.0f%% of %s",
		               MIN(op_percent(slot->weight, slot->weight_due), 100),
		               whole_of(slot));
	if (digest->facts->replay)
		op_text_add(text, "; the recording or the settings exclude it.\n");
	else if (!slot->kernel && slot->kernel_forbidden)
		op_text_add(text, digest->facts->hide_addresses
		                          ? "; the instance's limits do not allow it.\n"
		                          : "; it takes root, CAP_PERFMON, or "
		                            "kernel.perf_event_paranoid below 2.\n");
	else if (digest->slot_number >= OP_COUNTERS)
		op_text_printf(text, "; write 1 to enable_%s.\n", mode);
	else
		op_text_printf(text, "; write 1 to %s/%s and enable_%s.\n",
		               op_slot_name(digest->slot_number), mode, mode);
}

/* Whether the samples fall short of what was counted, by more than chance and known causes. */
static bool falls_short(const struct op_digest *digest)
{
	const struct op_slot_facts *slot = digest->slot;

	/* During a run, the count is ahead of the samples that have been drained. */
	if (digest->facts->state != OP_RUN_ENDED || !slot->samples ||
	    slot->weight >= slot->weight_due || slot->throttled || digest->facts->lost_ring ||
	    slot->running_ns < slot->enabled_ns || slot->unsampled_ns)
		return false;
	const uint64_t missing = slot->weight_due - slot->weight;

	return missing > slot->weight_due / 5 && missing / 20 > slot->weight / slot->samples;
}

/* Notes what the PMU could not give the event: a type of core, or a second counter. */
static void show_pmu_limits(struct op_text *text, const char *prefix,
                            const struct op_digest *digest)
{
	const struct op_slot_facts *slot = digest->slot;

	if (slot->missing_cores[0]) {
		start_note(text, prefix, "Left out");
		op_text_printf(text,
		               "the CPUs of %s, where this event does not count; keep the targets "
		               "on the CPUs in %s/attr, or choose an event that all cores have.\n",
		               slot->missing_cores, op_slot_name(digest->slot_number));
	}
	if (slot->estimated) {
		start_note(text, prefix, "Estimated");
		op_text_printf(text,
		               "sampling left no hardware counter to count the event, so its value "
		               "comes from the samples; write a period to %s/count to have it "
		               "counted.\n",
		               op_slot_name(digest->slot_number));
	}
	if (slot->unsampled_ns > slot->enabled_ns / 20000) {
		start_note(text, prefix, "Multiplexed");
		op_text_add(text, "the event was sampled for only ");
		show_share(text, slot->enabled_ns - MIN(slot->unsampled_ns, slot->enabled_ns),
		           slot->enabled_ns);
		op_text_add(text, " of the time; enable fewer counters.\n");
	}
}

void op_show_counter_notes(struct op_text *text, const char *prefix, const struct op_digest *digest)
{
	const struct op_slot_facts *slot = digest->slot;
	const char *count = digest->slot_number < OP_COUNTERS ? "count" : "max_count";

	if (digest->facts->state == OP_RUN_NONE || !slot->enabled)
		return;
	if (op_slot_never_ran(slot)) {
		start_note(text, prefix, "Not counted");
		op_text_add(text,
		            "the event never got a hardware counter; enable fewer counters, or "
		            "stop whatever else holds them.\n");
	} else if (op_slot_is_multiplexed(slot)) {
		start_note(text, prefix, "Multiplexed");
		op_text_add(text, "the event had a hardware counter for ");
		show_share(text, slot->running_ns, slot->enabled_ns);
		op_text_add(text,
		            " of the time, and its value is scaled; enable fewer counters.\n");
	}
	show_pmu_limits(text, prefix, digest);
	op_format_stolen_note(text, prefix, slot);
	if (slot->throttled) {
		start_note(text, prefix, "Throttled");
		op_text_add(text, "the kernel paused sampling ");
		op_show_counted(text, slot->throttled, "time");
		if (slot->throttled_ns && slot->enabled_ns) {
			op_text_add(text, ", for ");
			show_share(text, slot->throttled_ns, slot->enabled_ns);
			op_text_add(text, " of the time");
		}
		op_text_printf(text,
		               ", which its value may lack too; sample less often with %s/%s, or "
		               "raise kernel.perf_event_max_sample_rate.\n",
		               op_slot_name(digest->slot_number), count);
	}
	if (!slot->kernel || !slot->user) {
		if (slot->unit != OP_UNIT_OFF_CPU_NS)
			show_modes(text, prefix, digest);
	} else if (falls_short(digest)) {
		start_note(text, prefix, "Short");
		op_text_printf(text,
		               "the profile covers %.0f%% of %s, as when threads end before their "
		               "first sample; sample more often with %s/%s, or profile a cgroup.\n",
		               op_percent(slot->weight, slot->weight_due), whole_of(slot),
		               op_slot_name(digest->slot_number), count);
	}
}

/* ", in a, b and 5 more files", for the gaps of one cause. */
static void format_files(struct op_text *text, const struct op_gap *gaps, size_t count)
{
	size_t files = 0;

	for (size_t i = 0; i < count; i++) {
		if (!*gaps[i].path || ++files > MAX_FILES_NAMED)
			continue;
		op_text_add(text, files == 1 ? ", in " : ", ");
		op_text_escaped(text, gaps[i].path, "");
	}
	if (files > MAX_FILES_NAMED) {
		op_text_add(text, " and ");
		op_show_counted(text, files - MAX_FILES_NAMED, "more file");
	}
}

void op_show_gap_notes(struct op_text *text, const char *prefix, const struct op_digest *digest)
{
	static const char *const topics[] = {
		[OP_GAP_UNNAMED] = "Unnamed",
		[OP_GAP_NO_LINE] = "No lines",
		[OP_GAP_CUT] = "Cut",
		[OP_GAP_NO_STACK] = "No stack",
	};
	const struct op_gaps *gaps = &digest->gaps;

	for (size_t first = 0, end; first < gaps->list.count; first = end) {
		const struct op_gap *gap = &gaps->list.items[first];

		end = op_gaps_cause_end(gaps, first);
		start_note(text, prefix, topics[gap->kind]);
		show_share(text, gap->cause_weight, digest->weight);
		op_text_add(text, " of the profile");
		format_files(text, gap, end - first);
		op_text_add(text, ": ");
		op_format_cause(text, gap->cause, digest->facts);
		op_text_add(text, ".\n");
	}
	if (gaps->over_limit) {
		start_note(text, prefix, "Over limit");
		show_share(text, gaps->over_limit, digest->weight);
		op_text_add(text, " of the profile lost its callers, process, function or variable "
		                  "to [over limit]; raise profile_memory, or rotate more often.\n");
	}
}

void op_show_depth_note(struct op_text *text, const char *prefix, const struct op_digest *digest)
{
	if (!digest->samples || digest->facts->depth)
		return;
	start_note(text, prefix, "No callers");
	op_text_printf(text, "backtrace_depth was 0; write 128 to it, and %s.\n",
	               digest->facts->replay ? "replay a recording that has stacks" : "run again");
}

void op_show_empty_note(struct op_text *text, const char *prefix, const struct op_digest *digest)
{
	if (digest->samples)
		return;
	start_note(text, prefix, "Empty");
	show_why_empty(text, digest);
}

void op_show_notes(struct op_text *text, const char *prefix, const struct op_digest *digest)
{
	op_show_empty_note(text, prefix, digest);
	op_show_counter_notes(text, prefix, digest);
	op_show_run_notes(text, prefix, digest->facts);
	op_show_gap_notes(text, prefix, digest);
}

const char *op_next_note(struct op_text *notes, size_t *at)
{
	char *end = *at < notes->size ? memchr(notes->data + *at, '\n', notes->size - *at) : NULL;
	const size_t start = *at;

	if (!end)
		return NULL;
	*end = '\0';
	*at = (size_t)(end - notes->data) + 1;
	return notes->data + start;
}
