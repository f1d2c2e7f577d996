/*
 * A .data file as a saved profile. A private mount replays it, since that needs all of the daemon.
 */
#pragma once

#include "report/pprof/read.h"

/* Whether it is a regular file that begins as one of perf's does. */
bool opfs_is_recording(const char *path);
/* As op_pprof_load. `event` chooses among the recording's; NULL takes the first. */
int opfs_load_recording(struct op_symbolized_profile *profile, const char *path, const char *event,
                        struct op_error *err);
