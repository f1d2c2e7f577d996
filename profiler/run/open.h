/* Makes the source that a plan calls for, and the pipeline behind it. */
#pragma once

#include "profiler/run/pipeline.h"

/*
 * Also reads the targets that already exist from /proc, so it may wait. `*pipeline` may be set even
 * after a failure, and is the caller's to free.
 */
int op_run_open_pipeline(struct op_pipeline **pipeline, const struct op_plan *plan,
                         struct op_results *results, struct op_error *err);
