#include "report/report.h"

#include "report/render.h"

static bool render(enum op_report report, const struct op_report_input *input, struct op_text *text)
{
	static const struct {
		bool (*render)(const struct op_view *view, struct op_text *text);
		enum op_view_detail detail;
	} of_one_slot[] = {
		[OP_REPORT_TOP] = { op_render_top, OP_VIEW_NAMES },
		[OP_REPORT_PROCESSES] = { op_render_processes, OP_VIEW_TOTALS },
		[OP_REPORT_IMAGES] = { op_render_images, OP_VIEW_FRAMES },
		[OP_REPORT_CGROUPS] = { op_render_cgroups, OP_VIEW_TOTALS },
		[OP_REPORT_LINES] = { op_render_lines, OP_VIEW_LINES },
		[OP_REPORT_MEMORY] = { op_render_memory, OP_VIEW_DATA },
		[OP_REPORT_FOLDED] = { op_render_folded, OP_VIEW_NAMES },
		[OP_REPORT_FLAMEGRAPH] = { op_render_flamegraph, OP_VIEW_NAMES },
		[OP_REPORT_PPROF] = { op_render_pprof, OP_VIEW_NAMES },
	};
	AUTO_VIEW struct op_view view = { 0 };

	if (report == OP_REPORT_SUMMARY)
		return op_render_summary(input, text);
	if (report == OP_REPORT_METRICS)
		return op_render_metrics(input, text);
	return op_view_make(&view, input, input->slot, of_one_slot[report].detail) &&
	       of_one_slot[report].render(&view, text);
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
