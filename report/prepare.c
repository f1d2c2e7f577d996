#include "report/prepare.h"

#include "profile/copy.h"
#include "report/notes.h"

/* Whether a live profile of this detail would have the note. */
static bool shows_note(enum op_symbolized_detail detail, const char *note)
{
	const int kind = op_gap_kind_of_note(note);

	if (kind < 0)
		return true;
	if (kind == OP_GAP_NO_LINE)
		return detail == OP_SYMBOLIZED_LINES;
	if (detail == OP_SYMBOLIZED_IMAGES)
		return kind != OP_GAP_UNNAMED;
	return detail != OP_SYMBOLIZED_TASKS && detail != OP_SYMBOLIZED_DATA;
}

static void drop_notes(struct op_symbolized_profile *profile, enum op_symbolized_detail detail)
{
	size_t kept = 0;

	for (size_t i = 0; i < profile->notes.count; i++)
		if (shows_note(detail, profile->notes.items[i]))
			profile->notes.items[kept++] = profile->notes.items[i];
	profile->notes.count = kept;
}

static bool copy_saved(struct op_symbolized_profile *result,
                       const struct op_symbolized_profile *saved, enum op_symbolized_detail detail,
                       const struct op_narrowing *narrowing)
{
	const struct op_symbolized_profile *from =
		detail == OP_SYMBOLIZED_DATA ? saved->memory : saved;

	if (from && narrowing->count)
		return op_narrow(result, from, narrowing);
	if (from)
		return op_symbolized_copy_heading(result, from) &&
		       op_symbolized_copy_samples(result, from, NULL, NULL);
	if (!op_symbolized_copy_heading(result, saved))
		return false;
	result->why_empty = "the file has no data addresses.";
	return true;
}

static uint32_t extras_for(uint32_t needs)
{
	return (needs & OP_NEEDS_COUNTS ? OP_EXTRA_COUNTS : 0) |
	       (needs & OP_NEEDS_BRANCHES ? OP_EXTRA_BRANCHES : 0);
}

struct extra_filter {
	const struct op_symbolized_profile *profile;
	uint32_t kinds;
};

static bool is_wanted(void *context, struct op_symbolized_sample *sample)
{
	const struct extra_filter *filter = context;
	const struct op_symbolized_extra *extra = op_symbolized_extra_of(filter->profile, sample);

	return !extra || filter->kinds & (extra->branch ? OP_EXTRA_BRANCHES : OP_EXTRA_COUNTS);
}

/* The ends of branches would be rows with no samples in other views. */
static bool copy_with_extras(struct op_symbolized_profile *result,
                             const struct op_symbolized_profile *saved,
                             enum op_symbolized_detail detail, uint32_t needs,
                             const struct op_narrowing *narrowing)
{
	AUTO_SYMBOLIZED struct op_symbolized_profile wanted = { 0 };

	if (!saved->extras.count || detail == OP_SYMBOLIZED_DATA)
		return copy_saved(result, saved, detail, narrowing);
	return op_symbolized_copy_heading(&wanted, saved) &&
	       op_symbolized_copy_samples(&wanted, saved, is_wanted,
	                                  &(struct extra_filter){ saved, extras_for(needs) }) &&
	       copy_saved(result, &wanted, detail, narrowing);
}

static bool symbolize(struct op_symbolized_profile *result, const struct op_report_input *input,
                      enum op_symbolized_detail detail, uint32_t needs,
                      const struct op_narrowing *narrowing)
{
	AUTO_SYMBOLIZED struct op_symbolized_profile whole = { 0 };
	const struct op_symbolize_request request = {
		.symbolizer = input->symbolizer,
		.stats = input->stats,
		.profile = input->profiles[input->counter],
		.counter = input->counter,
		.detail = detail,
		.real_functions_only = input->real_functions_only,
		.by_thread_and_time = needs & OP_NEEDS_TIME,
		.extras = extras_for(needs),
	};

	if (!narrowing->count)
		return op_profile_symbolize(result, &request);
	return op_profile_symbolize(&whole, &request) && op_narrow(result, &whole, narrowing);
}

static bool add_companion(struct op_symbolized_profile **companion,
                          const struct op_report_input *input, enum op_symbolized_detail detail,
                          uint32_t needs, const struct op_narrowing *narrowing)
{
	*companion = calloc(1, sizeof(**companion));
	return *companion && op_report_prepare(*companion, input, detail, needs, narrowing);
}

bool op_report_prepare(struct op_symbolized_profile *result, const struct op_report_input *input,
                       enum op_symbolized_detail detail, uint32_t needs,
                       const struct op_narrowing *narrowing)
{
	detail = MAX(detail, narrowing->detail);
	/* Names tell which image waits. */
	if (detail == OP_SYMBOLIZED_IMAGES && !input->saved &&
	    op_unit_has_waits(input->stats->counters[input->counter].unit))
		detail = OP_SYMBOLIZED_NAMES;
	if (!(input->saved ? copy_with_extras(result, input->saved, detail, needs, narrowing)
	                   : symbolize(result, input, detail, needs, narrowing)))
		return false;
	drop_notes(result, detail);
	if ((needs & OP_NEEDS_SOURCE) &&
	    !op_add_source_files(result, input->saved, input->source_reader))
		return false;
	if ((needs & OP_NEEDS_MEMORY) && !narrowing->count &&
	    !add_companion(&result->memory, input, OP_SYMBOLIZED_DATA, 0, narrowing))
		return false;
	return !(needs & OP_NEEDS_BASE) || !input->base ||
	       add_companion(&result->base, input->base, detail, needs & OP_NEEDS_TIME, narrowing);
}

void op_report_make_brief(struct op_symbolized_profile *profile)
{
	memset(profile->stats.command, 0, sizeof(profile->stats.command));
	memset(profile->stats.host, 0, sizeof(profile->stats.host));
	profile->slice_ns = 0;
	for (size_t i = 0; i < profile->tasks.count; i++)
		profile->tasks.items[i].command = profile->tasks.items[i].fields = NULL;
	for (size_t i = 0; i < profile->samples.count; i++)
		profile->samples.items[i].tid = profile->samples.items[i].slice = 0;
}
