#include "report/report.h"

#include "profile/symbolize.h"
#include "report/views/views.h"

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

static bool render(enum op_report report, const struct op_report_input *input, struct op_text *text)
{
	static const struct {
		bool (*render)(const struct op_symbolized_profile *profile, struct op_text *text);
		enum op_symbolized_detail detail;
	} of_one_counter[] = {
		[OP_REPORT_TOP] = { op_render_top, OP_SYMBOLIZED_NAMES },
		[OP_REPORT_PROCESSES] = { op_render_processes, OP_SYMBOLIZED_TASKS },
		[OP_REPORT_IMAGES] = { op_render_images, OP_SYMBOLIZED_IMAGES },
		[OP_REPORT_CGROUPS] = { op_render_cgroups, OP_SYMBOLIZED_TASKS },
		[OP_REPORT_LINES] = { op_render_lines, OP_SYMBOLIZED_LINES },
		[OP_REPORT_MEMORY] = { op_render_memory, OP_SYMBOLIZED_DATA },
		[OP_REPORT_FOLDED] = { op_render_folded, OP_SYMBOLIZED_NAMES },
		[OP_REPORT_FLAMEGRAPH] = { op_render_flamegraph, OP_SYMBOLIZED_NAMES },
		[OP_REPORT_PPROF] = { op_render_pprof, OP_SYMBOLIZED_NAMES },
	};
	AUTO_SYMBOLIZED struct op_symbolized_profile profile = { 0 };

	if (report == OP_REPORT_SUMMARY)
		return render_all_counters(input, text, op_render_summary, OP_SYMBOLIZED_GAPS);
	if (report == OP_REPORT_METRICS)
		return render_all_counters(input, text, op_render_metrics, OP_SYMBOLIZED_TOTALS);
	return symbolize(&profile, input, input->counter, of_one_counter[report].detail) &&
	       of_one_counter[report].render(&profile, text);
}

int op_report_render(enum op_report report, const struct op_report_input *input,
                     struct op_text *text, struct op_error *err)
{
	if (render(report, input, text) && !text->failed)
		return 0;
	if (text->failed && text->limit)
		return op_fail(
			err, ENOMEM,
			"out of memory, or the report is larger than its limit of %zu bytes; "
			"read pprof, lower backtrace_depth, or rotate more often",
			text->limit);
	return op_fail_memory(err);
}
