/* The stage for `start_on_exec`: drops everything until a target's exec, then removes itself. */
#pragma once

#include "profiler/run/stage.h"

/* Returns false when out of memory. */
bool op_exec_gate_append(struct op_stages *stages, struct op_tasks *tasks);
