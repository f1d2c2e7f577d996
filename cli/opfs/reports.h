/* What run, report and diff have in common in choosing and printing a report. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define OPFS_REPORT_HELP                                                                           \
	"      --report NAME       top, tree, callers, source, timeline, processes, threads,\n"    \
	"                          images, cgroups, lines, memory, branches, fields/NAME,\n"       \
	"                          folded or summary\n"                                            \
	"      --source            put source text into .html and .pb.gz\n"

#define OPFS_ONLY_HELP                                                                             \
	"      --only KEY=VALUE    only these samples; may be repeated. The keys are function,\n"  \
	"                          without, process, thread, image, cgroup, time (FROM-TO)\n"      \
	"                          and a tracepoint's field.NAME\n"

/* Returns the NAME of the report fields/NAME; NULL for any other. */
const char *opfs_field_of(const char *report);
/* Sets `report` to the one that --report names. */
int opfs_choose_report(const char **report, const char *name, struct op_error *err);

/* Adds the value of --only to a path of KEY=VALUE directories. */
int opfs_add_only(struct op_text *path, const char *term, struct op_error *err);

/* Returns how many rows of a report to print on a descriptor: a terminal gets only the top. */
size_t opfs_rows_for(const char *report, int fd);
/* Appends a table with its `#` lines, and at most `max` rows. */
void opfs_add_table(struct op_text *text, const char *table, size_t max);
/* Prints a report. A reader such as head may close the pipe early. */
int opfs_print_report(int fd, const struct op_text *text, struct op_error *err);
