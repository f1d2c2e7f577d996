#include "report/report.h"

#include "profile/symbolize.h"
#include "report/notes.h"
#include "report/page/page.h"
#include "report/prepare.h"
#include "report/views/views.h"

/* clang-format off */
static const struct view {
	const char *name;
	bool (*render)(const struct op_symbolized_profile *profile, struct op_text *text);
	enum op_symbolized_detail detail;
	uint32_t needs; /* enum op_report_need */
} views[] = {
	[OP_REPORT_TOP] = { "top", op_render_top, OP_SYMBOLIZED_NAMES, OP_NEEDS_COUNTS },
	[OP_REPORT_PROCESSES] = { "processes", op_render_processes, OP_SYMBOLIZED_TASKS, OP_NEEDS_COUNTS },
	[OP_REPORT_THREADS] = { "threads", op_render_threads, OP_SYMBOLIZED_TASKS, OP_NEEDS_TIME | OP_NEEDS_COUNTS },
	[OP_REPORT_IMAGES] = { "images", op_render_images, OP_SYMBOLIZED_IMAGES, OP_NEEDS_COUNTS },
	[OP_REPORT_CGROUPS] = { "cgroups", op_render_cgroups, OP_SYMBOLIZED_TASKS, OP_NEEDS_COUNTS },
	[OP_REPORT_LINES] = { "lines", op_render_lines, OP_SYMBOLIZED_LINES, OP_NEEDS_COUNTS },
	[OP_REPORT_TREE] = { "tree", op_render_tree, OP_SYMBOLIZED_NAMES },
	[OP_REPORT_CALLERS] = { "callers", op_render_callers, OP_SYMBOLIZED_NAMES },
	[OP_REPORT_SOURCE] = { "source", op_render_source, OP_SYMBOLIZED_LINES, OP_NEEDS_SOURCE },
	[OP_REPORT_TIMELINE] = { "timeline", op_render_timeline, OP_SYMBOLIZED_NAMES, OP_NEEDS_TIME },
	[OP_REPORT_DIFF] = { "diff", op_render_diff, OP_SYMBOLIZED_NAMES, OP_NEEDS_BASE },
	[OP_REPORT_DIFF_FLAMEGRAPH] = { "diff.svg", op_render_diff_flamegraph, OP_SYMBOLIZED_NAMES, OP_NEEDS_BASE },
	[OP_REPORT_MEMORY] = { "memory", op_render_memory, OP_SYMBOLIZED_DATA },
	[OP_REPORT_BRANCHES] = { "branches", op_render_branches, OP_SYMBOLIZED_LINES, OP_NEEDS_BRANCHES },
	[OP_REPORT_FIELD] = { "fields", NULL, OP_SYMBOLIZED_NAMES },
	[OP_REPORT_FOLDED] = { "folded", op_render_folded, OP_SYMBOLIZED_NAMES },
	[OP_REPORT_FLAMEGRAPH] = { "flamegraph.svg", op_render_flamegraph, OP_SYMBOLIZED_NAMES },
	[OP_REPORT_PAGE] = { "report.html", op_render_page, OP_SYMBOLIZED_LINES, OP_NEEDS_TIME | OP_NEEDS_DETAIL },
	[OP_REPORT_PPROF] = { "pprof", op_render_pprof, OP_SYMBOLIZED_LINES, OP_NEEDS_COUNTS | OP_NEEDS_BRANCHES | OP_NEEDS_TIME | OP_NEEDS_MEMORY | OP_NEEDS_DETAIL },
	[OP_REPORT_SUMMARY] = { "summary" },
	[OP_REPORT_METRICS] = { "metrics" },
};
/* clang-format on */

static bool is_brief(const struct view *view, const struct op_narrowing *narrowing)
{
	return (view->needs & OP_NEEDS_DETAIL) && narrowing->saved_detail == OP_SAVED_BRIEF;
}

static uint32_t needs_of(const struct view *view, const struct op_narrowing *narrowing)
{
	uint32_t needs = is_brief(view, narrowing) ? 0 : view->needs;

	if ((needs & OP_NEEDS_DETAIL) && narrowing->saved_detail == OP_SAVED_SOURCE)
		needs |= OP_NEEDS_SOURCE;
	return narrowing->by_thread_and_time ? needs | OP_NEEDS_TIME : needs;
}

uint32_t op_report_needs(enum op_report report, const char *narrowing)
{
	struct op_narrowing parsed;

	op_narrowing_parse(&parsed, narrowing, NULL);
	return needs_of(&views[report], &parsed);
}

int op_report_named(const char *name)
{
	for (size_t report = 0; report < ARRAY_SIZE(views); report++)
		if (strcmp(views[report].name, name) == 0)
			return (int)report;
	return -ENOENT;
}

static bool symbolize(struct op_symbolized_profile *profile, const struct op_report_input *input,
                      uint32_t counter, enum op_symbolized_detail detail)
{
	const struct op_symbolize_request request = {
		.symbolizer = input->symbolizer,
		.stats = input->stats,
		.profile = input->profiles[counter],
		.counter = counter,
		.detail = detail,
	};

	return op_profile_symbolize(profile, &request);
}

static bool render_all_counters(const struct op_report_input *input, struct op_text *text,
                                bool (*view)(const struct op_symbolized_profile *profiles,
                                             struct op_text *text),
                                enum op_symbolized_detail detail)
{
	AUTO_FREE struct op_symbolized_profile *profiles = calloc(OP_COUNTERS, sizeof(*profiles));
	bool done = true;

	if (!profiles)
		return false;
	for (uint32_t counter = 0; done && counter < OP_COUNTERS; counter++)
		done = symbolize(&profiles[counter], input, counter, detail);
	done = done && view(profiles, text);
	for (uint32_t counter = 0; counter < OP_COUNTERS; counter++)
		op_symbolized_free(&profiles[counter]);
	return done;
}

/* A saved profile has no counts, so its summary is what it says of itself. */
static bool render_saved_summary(const struct op_symbolized_profile *profile, struct op_text *text)
{
	op_format_title(text, profile);
	op_text_char(text, '\n');
	op_format_origin(text, "", &profile->stats);
	op_format_notes(text, "", profile);
	return true;
}

static bool render(enum op_report report, const struct op_report_input *input,
                   const struct op_narrowing *narrowing, struct op_text *text)
{
	const struct view *view = &views[report];
	AUTO_SYMBOLIZED struct op_symbolized_profile profile = { 0 };

	if (report == OP_REPORT_SUMMARY && input->saved)
		return op_report_prepare(&profile, input, OP_SYMBOLIZED_NAMES, 0, narrowing) &&
		       render_saved_summary(&profile, text);
	if (report == OP_REPORT_SUMMARY)
		return render_all_counters(input, text, op_render_summary, OP_SYMBOLIZED_GAPS);
	if (report == OP_REPORT_METRICS)
		return render_all_counters(input, text, op_render_metrics, OP_SYMBOLIZED_TOTALS);
	if (!op_report_prepare(&profile, input,
	                       is_brief(view, narrowing) ? OP_SYMBOLIZED_NAMES : view->detail,
	                       needs_of(view, narrowing), narrowing))
		return false;
	if (is_brief(view, narrowing))
		op_report_make_brief(&profile);
	return view->render ? view->render(&profile, text)
	                    : op_render_field(&profile, input->field ?: "", text);
}

int op_report_render(enum op_report report, const struct op_report_input *input,
                     struct op_text *text, struct op_error *err)
{
	struct op_narrowing narrowing;
	const int result = op_narrowing_parse(&narrowing, input->narrowing, err);

	if (result < 0)
		return result;
	if (render(report, input, &narrowing, text) && !text->failed)
		return 0;
	if (text->failed && text->limit)
		return op_fail(
			err, ENOMEM,
			"out of memory, or the report is larger than its limit of %zu bytes; "
			"read pprof, lower backtrace_depth, or rotate more often",
			text->limit);
	return op_fail_memory(err);
}
