/* The renderers behind op_report_render. False means out of memory, as may the text's `failed`. */
#pragma once

#include "base/text.h"
#include "profile/symbolized.h"

bool op_render_top(const struct op_symbolized_profile *profile, struct op_text *text);
bool op_render_processes(const struct op_symbolized_profile *profile, struct op_text *text);
bool op_render_threads(const struct op_symbolized_profile *profile, struct op_text *text);
bool op_render_images(const struct op_symbolized_profile *profile, struct op_text *text);
bool op_render_cgroups(const struct op_symbolized_profile *profile, struct op_text *text);
bool op_render_lines(const struct op_symbolized_profile *profile, struct op_text *text);
bool op_render_tree(const struct op_symbolized_profile *profile, struct op_text *text);
bool op_render_callers(const struct op_symbolized_profile *profile, struct op_text *text);
bool op_render_source(const struct op_symbolized_profile *profile, struct op_text *text);
bool op_render_timeline(const struct op_symbolized_profile *profile, struct op_text *text);
bool op_render_diff(const struct op_symbolized_profile *profile, struct op_text *text);
bool op_render_diff_flamegraph(const struct op_symbolized_profile *profile, struct op_text *text);
bool op_render_memory(const struct op_symbolized_profile *profile, struct op_text *text);
bool op_render_branches(const struct op_symbolized_profile *profile, struct op_text *text);
bool op_render_field(const struct op_symbolized_profile *profile, const char *name,
                     struct op_text *text);
bool op_render_folded(const struct op_symbolized_profile *profile, struct op_text *text);
bool op_render_flamegraph(const struct op_symbolized_profile *profile, struct op_text *text);
bool op_render_pprof(const struct op_symbolized_profile *profile, struct op_text *text);

/* These take one profile for each counter, all of the same run. */
bool op_render_summary(const struct op_symbolized_profile profiles[OP_COUNTERS],
                       struct op_text *text);
bool op_render_metrics(const struct op_symbolized_profile profiles[OP_COUNTERS],
                       struct op_text *text);
