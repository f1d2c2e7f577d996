/* The one wrapper of perf_event_open, and trial opens of events. */
#pragma once

#include "pmu/evsel.h"

/* perf_event_open, close-on-exec. Returns the descriptor or -errno. */
int op_perf_open(const struct perf_event_attr *attr, int pid, int cpu, int group,
                 unsigned long flags);

bool op_kernel_mode_is_permitted(void);

/* Opens one attr, disabled, and closes it again. Returns 0 or -errno. */
int op_evsel_try(const struct op_evsel *evsel, const struct op_evsel_attr *pmu_attr);
