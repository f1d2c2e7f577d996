/* The files that sum up a run. Rendering may wait for names; any thread may do it. */
#pragma once

#include "base/text.h"
#include "profile/profile.h"
#include "profile/run_stats.h"
#include "report/source_files.h"
#include "symbols/symbolizer.h"

enum op_report {
	OP_REPORT_TOP,
	OP_REPORT_PROCESSES,
	OP_REPORT_THREADS,
	OP_REPORT_IMAGES,
	OP_REPORT_CGROUPS,
	OP_REPORT_LINES,
	OP_REPORT_TREE,
	OP_REPORT_CALLERS,
	OP_REPORT_SOURCE,
	OP_REPORT_TIMELINE,
	OP_REPORT_DIFF,
	OP_REPORT_DIFF_FLAMEGRAPH,
	OP_REPORT_MEMORY,
	OP_REPORT_BRANCHES,
	OP_REPORT_FIELD,
	OP_REPORT_FOLDED,
	OP_REPORT_FLAMEGRAPH,
	OP_REPORT_PAGE,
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
	bool real_functions_only; /* inline_frames is 0 */
	/* The rest may be NULL. */
	const struct op_symbolized_profile *saved; /* in place of all the above */
	const char *narrowing;                     /* "thread=a/time=1-2" */
	const char *field;                  /* the name of the one to list, for OP_REPORT_FIELD */
	const struct op_report_input *base; /* what a diff compares with */
	struct op_source_reader *source_reader;
};

/* What a view needs beside names. */
enum op_report_need {
	OP_NEEDS_TIME = 1 << 0,   /* samples by thread and slice */
	OP_NEEDS_SOURCE = 1 << 1, /* the profile's `sources` */
	OP_NEEDS_BASE = 1 << 2,
	OP_NEEDS_MEMORY = 1 << 3,
	/* It is a file to keep or to send, and `detail=` says how much it holds. */
	OP_NEEDS_DETAIL = 1 << 4,
	OP_NEEDS_COUNTS = 1 << 8, /* of a group's members */
	OP_NEEDS_BRANCHES = 1 << 9,
};

/* Returns what a report's input must have, as enum op_report_need. */
uint32_t op_report_needs(enum op_report report, const char *narrowing);
/* Returns the report with this file name, or -ENOENT. */
int op_report_named(const char *name);

/* Fails for a bad narrowing, when out of memory, or past the text's limit. */
int op_report_render(enum op_report report, const struct op_report_input *input,
                     struct op_text *text, struct op_error *err);
