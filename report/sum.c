#include "report/sum.h"

#include "base/spelling.h"
#include "profile/copy.h"
#include "profile/timeline.h"
#include "report/stolen.h"

enum {
	MAX_NOTES = 40,
};

static bool is_same_spelling(const char *a, const char *b)
{
	const struct op_spelling first = op_spelling_of(a);
	const struct op_spelling second = op_spelling_of(b);

	return strcmp(first.name, second.name) == 0 && first.modes == second.modes;
}

static enum op_modes modes_of(const struct op_symbolized_profile *profile)
{
	return profile->saved_modes ?: op_spelling_of(op_symbolized_counter(profile)->event).modes;
}

static bool is_same_event(const struct op_symbolized_profile *a,
                          const struct op_symbolized_profile *b)
{
	const struct op_spelling first = op_spelling_of(op_symbolized_counter(a)->event);
	const struct op_spelling second = op_spelling_of(op_symbolized_counter(b)->event);

	/* Who ran it may decide whether a plain name has kernel mode, so one in common will do. */
	return strcmp(first.name, second.name) == 0 &&
	       (first.modes == second.modes ? modes_of(a) & modes_of(b)
	                                    : modes_of(a) == modes_of(b));
}

static const char *modes_in_words(const struct op_symbolized_profile *profile)
{
	return profile->saved_modes == OP_MODES_USER     ? " in user mode"
	       : profile->saved_modes == OP_MODES_KERNEL ? " in kernel mode"
	                                                 : "";
}

static int refuse(const struct op_symbolized_profile *a, const char *a_name,
                  const struct op_symbolized_profile *b, const char *b_name, const char *more,
                  struct op_error *err)
{
	return op_fail(err, EINVAL, "%s measures %.100s%s, but %s measures %.100s%s%s", a_name,
	               op_symbolized_counter(a)->event, modes_in_words(a), b_name,
	               op_symbolized_counter(b)->event, modes_in_words(b), more);
}

int op_check_comparable(const struct op_symbolized_profile *a, const char *a_name,
                        const struct op_symbolized_profile *b, const char *b_name,
                        struct op_error *err)
{
	const enum op_unit unit = op_symbolized_counter(a)->unit;

	if (unit == op_symbolized_counter(b)->unit &&
	    (unit != OP_UNIT_EVENTS ||
	     (is_same_event(a, b) && strcmp(a->saved_unit ?: "", b->saved_unit ?: "") == 0)))
		return 0;
	return refuse(a, a_name, b, b_name, "", err);
}

struct shift {
	const struct op_symbolized_profile *from;
	uint64_t by_ns;
	uint64_t slice_ns; /* of the sum */
};

static bool move_sample(void *context, struct op_symbolized_sample *sample)
{
	const struct shift *shift = context;

	sample->weight = op_own_weight(shift->from, sample->weight);
	sample->slice =
		shift->slice_ns
			? (uint32_t)((sample->slice * shift->from->slice_ns + shift->by_ns) /
	                             shift->slice_ns)
			: 0;
	return true;
}

static uint64_t end_of(const struct op_symbolized_profile *profile)
{
	uint64_t end = profile->stats.offset_ns + profile->stats.duration_ns;

	for (size_t i = 0; i < profile->samples.count; i++)
		end = MAX(end, profile->samples.items[i].slice * profile->slice_ns);
	return end;
}

static bool is_same_run(const struct op_run_stats *a, const struct op_run_stats *b)
{
	return a->start_epoch_ns &&
	       a->start_epoch_ns - a->offset_ns == b->start_epoch_ns - b->offset_ns;
}

int op_check_summable(const struct op_symbolized_profile *a, const char *a_name,
                      const struct op_symbolized_profile *b, const char *b_name,
                      struct op_error *err)
{
	const int result = op_check_comparable(a, a_name, b, b_name, err);

	if (result < 0 || !is_same_run(&a->stats, &b->stats) ||
	    (is_same_event(a, b) &&
	     (!a->saved_modes || !b->saved_modes || a->saved_modes == b->saved_modes)))
		return result;
	return refuse(a, a_name, b, b_name, " of the same run; sum the files of one event", err);
}

/* Makes the sum's time cover `more` too, and returns where that goes. */
static struct shift make_time(struct op_symbolized_profile *sum,
                              const struct op_symbolized_profile *more)
{
	struct op_run_stats *stats = &sum->stats;
	const uint64_t old_end = end_of(sum);
	struct shift shift = { more };

	if (is_same_run(stats, &more->stats)) {
		stats->offset_ns = MIN(stats->offset_ns, more->stats.offset_ns);
		stats->start_epoch_ns = MIN(stats->start_epoch_ns, more->stats.start_epoch_ns);
	} else {
		shift.by_ns = old_end - more->stats.offset_ns;
		stats->start_epoch_ns = 0;
	}
	const uint64_t end = MAX(old_end, end_of(more) + shift.by_ns);

	stats->duration_ns += more->stats.duration_ns;
	if (sum->slice_ns && more->slice_ns && !((old_end | end_of(more)) >> 60)) {
		shift.slice_ns = MAX(sum->slice_ns, more->slice_ns);
		while ((end - stats->offset_ns) / shift.slice_ns >= OP_MAX_SLICES - 2 ||
		       end / shift.slice_ns > UINT32_MAX)
			shift.slice_ns *= 2;
	}
	if (shift.slice_ns != sum->slice_ns)
		for (size_t i = 0; i < sum->samples.count; i++)
			move_sample(&(struct shift){ sum, 0, shift.slice_ns },
			            &sum->samples.items[i]);
	sum->slice_ns = shift.slice_ns;
	return shift;
}

static void keep_if_same(char *kept, const char *other)
{
	if (strcmp(kept, other) != 0)
		*kept = '\0';
}

/* Says of the note at `index` that more files have it than the one that it names. */
static bool share_note(struct op_symbolized_profile *sum, size_t index)
{
	static const char others[] = " and others)";
	AUTO_TEXT struct op_text text = { 0 };
	const char *note = sum->notes.items[index];
	const size_t count = sum->notes.count;

	if (op_ends_with(note, others))
		return true;
	op_text_bytes(&text, note, strlen(note) - 1);
	op_text_printf(&text, "%s", others);
	if (text.failed || !op_symbolized_add_note(sum, op_text_string(&text)))
		return false;
	if (sum->notes.count > count)
		sum->notes.items[index] = sum->notes.items[--sum->notes.count];
	return true;
}

/* A note's shares are those of its own file, so it names that. */
static bool add_note(struct op_symbolized_profile *sum, const char *topic, const char *note,
                     const char *name)
{
	AUTO_TEXT struct op_text text = { 0 };

	op_text_printf(&text, "%s%s (", topic, note);
	for (size_t i = 0; !text.failed && i < sum->notes.count; i++)
		if (op_starts_with(sum->notes.items[i], op_text_string(&text)) &&
		    !strchr(sum->notes.items[i] + text.size, '('))
			return share_note(sum, i);
	if (sum->notes.count >= MAX_NOTES)
		return op_symbolized_add_note(
			sum,
			"Warning: further files have notes too; report each alone to see them.");
	op_text_escaped(&text, name, "");
	op_text_char(&text, ')');
	return !text.failed && op_symbolized_add_note(sum, op_text_string(&text));
}

static bool have_same_group(const struct op_run_stats *a, const struct op_run_stats *b)
{
	for (uint32_t i = 0; i < OP_NUMBERED_COUNTERS; i++)
		if (a->counters[0].reads >> i & 1 &&
		    !is_same_spelling(a->counters[i].event, b->counters[i].event))
			return false;
	return a->counters[0].reads == b->counters[0].reads;
}

static bool add_extras(struct op_symbolized_profile *sum, struct op_gap_sums *gaps,
                       const struct op_symbolized_profile *more, const char *name)
{
	bool done = !more->narrowed_to || add_note(sum, "Narrowed: to ", more->narrowed_to, name);

	if (done && more->total.samples && !have_same_group(&sum->stats, &more->stats)) {
		sum->stats.counters[0].reads = 0;
		done = op_symbolized_add_note(sum, "Warning: the files' groups differ, so their "
		                                   "members' counts are left out.");
	}
	for (size_t i = 0; done && i < more->notes.count; i++)
		done = (!more->narrowed_to &&
		        op_gap_sums_add(gaps, more->notes.items[i],
		                        op_own_weight(more, more->total.weight))) ||
		       add_note(sum, "", more->notes.items[i], name);
	for (size_t i = 0; done && i < more->sources.count; i++) {
		const struct op_symbolized_source *source = &more->sources.items[i];
		const struct op_symbolized_source *known = op_symbolized_source(sum, source->path);

		if (!known)
			done = op_symbolized_add_source(sum, *source);
		else if (strcmp(known->text, source->text) != 0)
			sum->sources.items[known - sum->sources.items].problem =
				"differs among the summed files, so its lines may have moved";
	}
	if (!done || !more->memory)
		return done;
	if (!sum->memory && (!(sum->memory = calloc(1, sizeof(*sum->memory))) ||
	                     !op_symbolized_copy_heading(sum->memory, sum)))
		return false;
	sum->memory->stats = sum->stats;
	return op_symbolized_copy_samples(sum->memory, more->memory, NULL, NULL);
}

bool op_sum_add(struct op_symbolized_profile *sum, struct op_gap_sums *gaps,
                const struct op_symbolized_profile *more, const char *name)
{
	struct op_counter_stats *counter = &sum->stats.counters[0];
	const struct op_counter_stats *other = op_symbolized_counter(more);
	struct shift shift = { more, 0, more->slice_ns };

	if (more->total.weight > INT64_MAX - sum->total.weight ||
	    more->total.samples > INT64_MAX - sum->total.samples)
		return false;
	if (sum->is_saved) {
		shift = make_time(sum, more);
	} else {
		if (!op_symbolized_copy_heading(sum, more))
			return false;
		sum->notes.count = 0;
		sum->narrowed_to = NULL;
		sum->from_ns = sum->to_ns = counter->stolen_ns = 0;
	}
	if (counter->rate != other->rate || counter->period != other->period) {
		counter->rate = 0;
		counter->period = 1;
	}
	if (sum->saved_modes && more->saved_modes)
		sum->saved_modes |= more->saved_modes;
	sum->lacks_period |= more->lacks_period;
	if (more->stats.state != OP_RUN_NONE)
		sum->stats.state = OP_RUN_ENDED;
	sum->stats.depth = MAX(sum->stats.depth, more->stats.depth);
	keep_if_same(sum->stats.target, more->stats.target);
	keep_if_same(sum->stats.host, more->stats.host);
	keep_if_same(sum->stats.command, more->stats.command);
	return add_extras(sum, gaps, more, name) &&
	       op_symbolized_copy_samples(sum, more, move_sample, &shift);
}
