/* The part of a run's statistics that is known before it starts: its target and its events. */
#pragma once

#include "profiler/run/plan.h"

void op_describe_plan(const struct op_plan *plan, struct op_run_stats *stats);
