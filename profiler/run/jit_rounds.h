/* Lets the samples that wait in the merge queue share their questions to JIT readers. */
#pragma once

#include "profiler/run/pipeline.h"

/* Precedes a pass: takes the answers that have come. */
void op_jit_round_collect(struct op_pipeline *pipeline);
/* Follows a pass: asks, if that is due. Returns when the next pass is wanted, or UINT64_MAX. */
uint64_t op_jit_round_ask(struct op_pipeline *pipeline);
