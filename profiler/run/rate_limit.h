/*
 * Holds a confined run to `max_rate`. An event with no fixed rate can be checked only while it
 * runs. Dropped samples count too, since they have cost as much.
 */
#pragma once

#include "profiler/confine.h"
#include "sources/source.h"

struct op_rate_limit {
	const struct op_limits *limits;
	struct op_source *source;
	uint64_t window_start; /* of the second over which the rate is measured */
};

/* Fails if a CPU's rate is over the limit. The last drain came after the time `began`. */
int op_rate_limit_check(struct op_rate_limit *limit, uint64_t began, struct op_error *err);
