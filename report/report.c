#include "report/report.h"

#include "report/views/views.h"

static bool render(enum op_report report, const struct op_report_input *input, struct op_text *text)
{
	static const struct {
		bool (*render)(const struct op_symbolized_profile *profile, struct op_text *text);
		enum op_symbolized_detail detail;
	} of_one_counter[] = {
		[OP_REPORT_TOP] = { op_render_top, OP_SYMBOLIZED_NAMES },
		[OP_REPORT_PROCESSES] = { op_render_processes, OP_SYMBOLIZED_TOTALS },
		[OP_REPORT_IMAGES] = { op_render_images, OP_SYMBOLIZED_FRAMES },
		[OP_REPORT_CGROUPS] = { op_render_cgroups, OP_SYMBOLIZED_TOTALS },
		[OP_REPORT_LINES] = { op_render_lines, OP_SYMBOLIZED_LINES },
		[OP_REPORT_MEMORY] = { op_render_memory, OP_SYMBOLIZED_DATA },
		[OP_REPORT_FOLDED] = { op_render_folded, OP_SYMBOLIZED_NAMES },
		[OP_REPORT_FLAMEGRAPH] = { op_render_flamegraph, OP_SYMBOLIZED_NAMES },
		[OP_REPORT_PPROF] = { op_render_pprof, OP_SYMBOLIZED_NAMES },
	};
	AUTO_SYMBOLIZED struct op_symbolized_profile profile = { 0 };

	if (report == OP_REPORT_SUMMARY)
		return op_render_summary(input, text);
	if (report == OP_REPORT_METRICS)
		return op_render_metrics(input, text);
	return op_symbolized_make(&profile, input, input->counter, of_one_counter[report].detail) &&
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
