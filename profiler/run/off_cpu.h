/*
 * The stage that makes off-cpu samples. A thread's stack is taken as it leaves the CPU, and becomes
 * a sample when the wait ends, with the time away as its period.
 */
#pragma once

#include "profiler/run/stage.h"

/* Each sample made is counted in `received`, by CPU. Returns false when out of memory. */
bool op_off_cpu_append(struct op_stages *stages, struct op_recorder *recorder, uint64_t *received);
