/* The files that sum up a run. Rendering may wait for names; any thread may do it. */
#pragma once

#include "base/text.h"
#include "profile/profile.h"
#include "profile/run_stats.h"
#include "symbols/symbolizer.h"

enum op_report {
	OP_REPORT_TOP,
	OP_REPORT_PROCESSES,
	OP_REPORT_IMAGES,
	OP_REPORT_CGROUPS,
	OP_REPORT_LINES,
	OP_REPORT_MEMORY,
	OP_REPORT_FOLDED,
	OP_REPORT_FLAMEGRAPH,
	OP_REPORT_PPROF,
	/* These two cover every counter. */
	OP_REPORT_SUMMARY,
	OP_REPORT_METRICS,
};

struct op_report_input {
	struct op_symbolizer *symbolizer;
	const struct op_run_stats *stats;
	/* Those that the report covers; NULL where a counter has none. */
	const struct op_profile *profiles[OP_COUNTERS];
	uint32_t counter;
};

/* Fails when out of memory, or past the text's limit. */
int op_report_render(enum op_report report, const struct op_report_input *input,
                     struct op_text *text, struct op_error *err);
