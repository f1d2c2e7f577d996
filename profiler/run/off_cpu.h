/*
 * The stage behind off-cpu and wall. It follows each thread's state through the records of context
 * switches, which give exact times. Stacks come from samples of those switches, and of a clock.
 */
#pragma once

#include "profiler/run/stage.h"
#include "sources/source.h"

/* Each sample made is counted as received by the sink. Returns false when out of memory. */
bool op_off_cpu_append(struct op_stages *stages, struct op_recorder *recorder,
                       struct op_sink *sink);
