/* Makes a symbolized profile from a run's sums. It may wait for names; any thread may do it. */
#pragma once

#include "profile/profile.h"
#include "profile/symbolized.h"
#include "symbols/symbolizer.h"

/* Symbolization may start workers and wait for them, so a view asks for no more than it shows. */
enum op_symbolized_detail {
	OP_SYMBOLIZED_TOTALS, /* no samples, and of the gaps only what is over the limit */
	OP_SYMBOLIZED_GAPS,   /* no samples; names only the leaves, to find the gaps */
	OP_SYMBOLIZED_TASKS,  /* samples without stacks */
	OP_SYMBOLIZED_IMAGES, /* stacks, in which every function is [unknown] */
	OP_SYMBOLIZED_NAMES,
	OP_SYMBOLIZED_LINES,
	OP_SYMBOLIZED_DATA, /* accesses in place of samples */
};

struct op_symbolize_request {
	struct op_symbolizer *symbolizer;
	const struct op_run_stats *stats;
	const struct op_profile *profile; /* NULL counts as empty */
	uint32_t counter;
	enum op_symbolized_detail detail;
	/* Splits samples by thread and slice, if the profile has its timeline. */
	bool by_thread_and_time;
	uint32_t extras;          /* enum op_extra_kind: those to include */
	bool real_functions_only; /* inline_frames is 0 */
};

/* Returns false when out of memory; `result` is to be freed either way. */
bool op_profile_symbolize(struct op_symbolized_profile *result,
                          const struct op_symbolize_request *request);
