/* Groups and tracepoint formats in perf's format. */
#pragma once

#include "base/text.h"
#include "profile/run_stats.h"

/* Whether a counter is read at its leader's samples, and so has attributes though it has none. */
bool op_perf_is_read(const struct op_run_stats *stats, uint32_t counter);
/* The read_format of every event; perf refuses a file in which they differ. */
uint64_t op_perf_read_format(const struct op_run_stats *stats);

/* Each appends the content of one of perf's features, or nothing if the run has no use for it. */
void op_perf_group_desc(struct op_text *out, const struct op_run_stats *stats);
void op_perf_tracing_data(struct op_text *out, const struct op_run_stats *stats);
