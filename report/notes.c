#include "report/notes.h"

#include <inttypes.h>

#include "profile/timeline.h"
#include "report/causes.h"
#include "report/format.h"
#include "report/shortfalls.h"
#include "report/stolen.h"

/* No stack shows what this note tells, so it is not among those about gaps. */
#define FIELD_NOTE "Over limit: field."

enum {
	MAX_FILES_NAMED = 3, /* in one note */
};

static const char *const gap_topics[] = {
	[OP_GAP_UNNAMED] = "Unnamed",          [OP_GAP_NO_LINE] = "No lines",
	[OP_GAP_NO_INLINING] = "No inlining",  [OP_GAP_CUT] = "Cut",
	[OP_GAP_NO_CALLER] = "Unknown caller", [OP_GAP_NO_STACK] = "No stack",
	[OP_GAP_NO_SCOPE] = "No scopes",
};

int op_gap_kind_of_note(const char *note)
{
	for (int kind = 0; kind < (int)ARRAY_SIZE(gap_topics); kind++)
		if (op_starts_with(note, gap_topics[kind]) && note[strlen(gap_topics[kind])] == ':')
			return kind;
	return -1;
}

void op_format_title(struct op_text *text, const struct op_symbolized_profile *profile)
{
	const struct op_counter_stats *counter = op_symbolized_counter(profile);
	const struct op_run_stats *stats = &profile->stats;
	const uint64_t stolen =
		profile->total.weight - op_own_weight(profile, profile->total.weight);

	if (stats->state == OP_RUN_NONE || !counter->enabled) {
		op_text_add(text, "No profile");
		return;
	}
	op_format_name(text, counter->event, "");
	if (!op_unit_has_waits(counter->unit) && (counter->rate || counter->period > 1)) {
		op_text_add(text, counter->rate ? " at " : ", a sample every ");
		op_format_count(text, counter);
		op_text_add(text, !counter->rate && counter->unit == OP_UNIT_CPU_NS ? " ns" : "");
	}
	op_text_add(text, ": ");
	op_format_counted(text, profile->total.samples, "sample");
	op_text_add(text, " (");
	if (profile->saved_unit)
		op_text_printf(text, "%" PRIu64 " %s", profile->total.weight, profile->saved_unit);
	else
		op_format_amount(text, counter->unit, profile->total.weight - stolen);
	if (counter->unit != OP_UNIT_EVENTS)
		op_text_add(text, counter->unit == OP_UNIT_CPU_NS    ? " of CPU time"
		                  : counter->unit == OP_UNIT_WALL_NS ? " of threads' time"
		                                                     : " off the CPU");
	if (stolen) {
		op_text_add(text, ", ");
		op_format_time(text, stolen);
		op_text_add(text, " stolen");
	}
	op_text_char(text, ')');
	if (stats->duration_ns || !profile->is_saved) {
		op_text_add(text, " in ");
		op_format_time(text, stats->duration_ns);
	}
	op_text_add(text, stats->state == OP_RUN_RUNNING ? " so far" : "");
	if (*stats->target) {
		op_text_add(text, ", on ");
		op_text_escaped(text, stats->target, "");
	}
}

void op_format_date(struct op_text *text, const struct op_run_stats *stats)
{
	const time_t seconds = (time_t)(stats->start_epoch_ns / NS_PER_SEC);
	struct tm parts;
	char date[32];

	if (seconds && gmtime_r(&seconds, &parts) &&
	    strftime(date, sizeof(date), "%F %T UTC", &parts))
		op_text_add(text, date);
}

static void format_fact(struct op_text *text, const char *prefix, const char *topic,
                        const char *value)
{
	if (!*value)
		return;
	op_start_note(text, prefix, topic);
	op_text_escaped(text, value, "");
	op_text_char(text, '\n');
}

void op_format_origin(struct op_text *text, const char *prefix, const struct op_run_stats *stats)
{
	AUTO_TEXT struct op_text date = { 0 };

	op_format_date(&date, stats);
	format_fact(text, prefix, "Command", stats->command);
	format_fact(text, prefix, "Host", stats->host);
	format_fact(text, prefix, "Date", op_text_string(&date));
	text->failed |= date.failed;
}

/* Appends those of the profile's ready-made notes that are about gaps, or else the others. */
static void format_kept_notes(struct op_text *text, const char *prefix,
                              const struct op_symbolized_profile *profile, bool of_gaps)
{
	for (size_t i = 0; i < profile->notes.count; i++) {
		const char *note = profile->notes.items[i];
		const bool is_of_gaps =
			op_gap_kind_of_note(note) >= 0 ||
			(op_starts_with(note, "Over limit:") && !op_starts_with(note, FIELD_NOTE));
		const char *of = profile->narrowed_to ? strstr(note, "% of the profile") : NULL;
		const int before = of ? (int)(of + strlen("% of the ") - note) : 0;

		if (is_of_gaps == of_gaps)
			op_text_printf(text, "%s%.*s%s%s\n", prefix, before, note,
			               of ? "whole " : "", note + before);
	}
}

static void note_lost(struct op_text *text, const char *prefix, const struct op_run_stats *stats,
                      uint64_t lost, uint64_t taken, const char *cause)
{
	if (!lost)
		return;
	op_start_note(text, prefix, "Lost");
	op_text_add(text, stats->lost_is_bound ? "at most " : "");
	op_format_share(text, lost, taken);
	op_text_printf(text, " of the samples (%" PRIu64 ") %s.\n", lost, cause);
}

void op_format_run_notes(struct op_text *text, const char *prefix, const struct op_run_stats *stats)
{
	uint64_t taken = stats->lost_ring;

	for (uint32_t i = 0; i < OP_COUNTERS; i++)
		taken += stats->counters[i].samples;
	const uint64_t in_bpf = MIN(stats->lost_in_bpf, stats->lost_ring);

	note_lost(text, prefix, stats, stats->lost_ring - in_bpf, taken,
	          stats->replay ? "were lost when the recording was made; record again with larger "
	                          "buffers"
	                        : "overflowed the per-CPU buffers; raise cpu_buffer_size or sample "
	                          "less often");
	note_lost(text, prefix, stats, in_bpf, taken,
	          "were dropped by the kernel before the buffers, as it does inside other BPF code "
	          "to "
	          "those with a BPF program; write a size to backtrace_bytes, and off to "
	          "runtime_frames");
	if (stats->lost_sideband) {
		op_start_note(text, prefix, "Lost");
		op_format_counted(text, stats->lost_sideband, "record");
		op_text_add(text,
		            " of forks, execs and mappings came faster than they were read, so "
		            "some names may be missing; profile fewer processes.\n");
	}
	for (uint32_t i = 0; i < MIN(stats->warning_count, OP_WARNINGS_MAX); i++) {
		op_start_note(text, prefix, "Warning");
		op_text_escaped(text, stats->warnings[i], "");
		op_text_char(text, '\n');
	}
}

static void format_why_empty(struct op_text *text, const struct op_symbolized_profile *profile)
{
	const struct op_counter_stats *counter = op_symbolized_counter(profile);
	const char *name = op_counter_name(profile->counter_number);
	const bool ibs = profile->counter_number >= OP_NUMBERED_COUNTERS;

	if (profile->why_empty)
		op_text_printf(text, "%s\n", profile->why_empty);
	else if (profile->stats.awaits_rotate)
		op_text_add(text,
		            "there has been no rotate in this run; write 1 to rotate, or read "
		            "profile/.\n");
	else if (profile->stats.state == OP_RUN_NONE)
		op_text_printf(text, "there has been no run; write 1 to %s/%s, then 1 to enable.\n",
		               name, ibs ? "enable" : "enabled");
	else if (!counter->enabled)
		op_text_printf(text,
		               "this counter was not in the run; write 1 to %s/%s before enable.\n",
		               name, ibs ? "enable" : "enabled");
	else if (!op_counter_samples(counter))
		op_text_printf(text,
		               "this counter only counts; write auto to %s/count for samples.\n",
		               name);
	else if (profile->lacks_data_addresses)
		op_text_printf(text,
		               "these samples have no data addresses; use mem-loads, mem-stores, "
		               "page-faults or a breakpoint, with %s/precise above 0.\n",
		               name);
	else if (op_counter_never_ran(counter))
		op_text_add(text, "the event was never counted.\n");
	else if (profile->stats.lost_ring && !profile->stats.lost_is_bound)
		op_text_add(text, "no sample was kept.\n");
	else if (profile->stats.state == OP_RUN_RUNNING)
		op_text_add(text, "no sample has come yet.\n");
	else if (profile->stats.replay)
		op_text_add(text, "the recording has no sample of this event for these targets.\n");
	else if (op_unit_has_waits(counter->unit))
		op_text_add(text, "no target began or ended a wait; run for longer.\n");
	else if (!counter->value)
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

void op_format_counter_notes(struct op_text *text, const char *prefix,
                             const struct op_symbolized_profile *profile)
{
	format_kept_notes(text, prefix, profile, false);
	if (profile->stats.state != OP_RUN_NONE && op_symbolized_counter(profile)->enabled &&
	    !profile->is_saved)
		op_format_shortfalls(text, prefix, profile);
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
		op_format_counted(text, files - MAX_FILES_NAMED, "more file");
	}
}

void op_format_gap_notes(struct op_text *text, const char *prefix,
                         const struct op_symbolized_profile *profile)
{
	const struct op_gaps *gaps = &profile->gaps;
	const uint64_t whole = op_symbolized_whole(profile).weight;
	const char *of = profile->narrowed_to ? " of the whole profile" : " of the profile";

	format_kept_notes(text, prefix, profile, true);
	for (size_t first = 0, end; first < gaps->list.count; first = end) {
		const struct op_gap *gap = &gaps->list.items[first];

		end = op_gaps_cause_end(gaps, first);
		op_start_note(text, prefix, gap_topics[gap->kind]);
		op_format_share(text, gap->cause_weight, whole);
		op_text_add(text, of);
		format_files(text, gap, end - first);
		op_text_add(text, ": ");
		if (gap->kind == OP_GAP_NO_CALLER && gap->cause == OP_CAUSE_NO_FRAME_POINTER)
			op_text_add(text,
			            "a function had no frame of its own, so frame pointers led "
			            "past its caller, which shows as [unknown]");
		else
			op_format_cause(text, gap->cause, &profile->stats);
		op_text_add(text, ".\n");
	}
	if (gaps->over_limit) {
		op_start_note(text, prefix, "Over limit");
		op_format_share(text, gaps->over_limit, whole);
		op_text_add(text, of);
		op_text_add(text, " lost its callers, process, function or variable "
		                  "to [over limit]; raise profile_memory, or rotate more often.\n");
	}
}

bool op_add_unknown_field_note(struct op_symbolized_profile *profile, const char *key,
                               uint64_t unknown, uint64_t whole)
{
	AUTO_TEXT struct op_text note = { 0 };

	op_text_printf(&note, "Over limit: %s is not known for ", key);
	op_format_share(&note, unknown, whole);
	op_text_add(&note, " of the whole profile, which is left out here; write a filter, or read "
	                   "buffer.");
	return !note.failed && op_symbolized_add_note(profile, op_text_string(&note));
}

void op_format_depth_note(struct op_text *text, const char *prefix,
                          const struct op_symbolized_profile *profile)
{
	if (!profile->total.samples || profile->stats.depth)
		return;
	op_start_note(text, prefix, "No callers");
	op_text_printf(text, "backtrace_depth was 0; write 128 to it, and %s.\n",
	               profile->stats.replay ? "replay a recording that has stacks" : "run again");
}

void op_format_time_note(struct op_text *text, const char *prefix,
                         const struct op_symbolized_profile *profile)
{
	/* The length of a run widens slices only until half of OP_MAX_SLICES are left. */
	const bool widened = profile->slice_ns > OP_MIN_SLICE_NS &&
	                     profile->stats.duration_ns / profile->slice_ns < OP_MAX_SLICES / 2 - 1;

	if (!profile->total.samples || (profile->slice_ns && !widened))
		return;
	op_start_note(text, prefix, profile->slice_ns ? "Coarse" : "No time");
	if (profile->slice_ns) {
		op_text_add(text, "slices of time were widened to ");
		op_format_time(text, profile->slice_ns);
		op_text_add(text, " to fit profile_memory; raise it, or rotate more often.\n");
	} else {
		op_text_printf(text, "%s.\n", op_why_no_time(profile));
	}
}

const char *op_why_no_time(const struct op_symbolized_profile *profile)
{
	return profile->is_saved ? "the file does not tell when its samples were taken"
	                         : "thread ids and time gave way to stacks; raise profile_memory, "
	                           "or rotate more often";
}

void op_format_empty_note(struct op_text *text, const char *prefix,
                          const struct op_symbolized_profile *profile)
{
	if (profile->narrowed_to) {
		op_start_note(text, prefix, "Narrowed");
		op_text_printf(text, "to %s, which is ", profile->narrowed_to);
		op_format_share(text, profile->total.weight, profile->whole.weight);
		op_text_add(text, " of the whole profile's ");
		op_format_counted(text, profile->whole.samples, "sample");
		op_text_add(text, ".\n");
	}
	if (profile->total.samples)
		return;
	op_start_note(text, prefix, "Empty");
	format_why_empty(text, profile);
}

void op_format_notes(struct op_text *text, const char *prefix,
                     const struct op_symbolized_profile *profile)
{
	op_format_empty_note(text, prefix, profile);
	op_format_counter_notes(text, prefix, profile);
	op_format_run_notes(text, prefix, &profile->stats);
	op_format_gap_notes(text, prefix, profile);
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
