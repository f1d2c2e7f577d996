/* One run of the profiler, cut into intervals that are delivered as they end. */
#pragma once

#include "cli/push/options.h"

/* Goes on until a signal or the run's end. Returns the exit status: 0 if nothing was lost. */
int push_session(const struct push_options *options);
