#include "profiler/run/rate_limit.h"

/* A tenth over passes, for a rate that was asked for right at the limit. */
#define TOLERANCE 1.1

int op_rate_limit_check(struct op_rate_limit *limit, uint64_t began, struct op_error *err)
{
	struct op_source *source = limit->source;

	if (op_source_has(source, OP_SOURCE_CAN_PAUSE))
		return 0;
	const uint64_t elapsed = op_now() - limit->window_start;
	const double seconds = (double)MAX(elapsed, NS_PER_SEC) / (double)NS_PER_SEC;
	const double rate = (double)source->ops->max_taken(source) / seconds;

	if (elapsed >= NS_PER_SEC) {
		limit->window_start = began;
		source->ops->reset_taken(source);
	}
	if (rate <= TOLERANCE * (double)limit->limits->max_rate)
		return 0;
	return op_confine_rate(limit->limits, (uint64_t)rate, err);
}
