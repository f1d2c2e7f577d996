/* The cgroup that a setting names. */
#pragma once

#include "profiler/settings.h"

/*
 * Opens the cgroup `path` below the cgroup `top`; either may be "". Gives its descriptor or -errno.
 * Errors never tell `top`.
 */
int op_target_open_cgroup(const char *top, const char *path, struct op_error *err);
