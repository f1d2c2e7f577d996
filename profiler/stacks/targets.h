/* The processes that an instance's settings choose now. */
#pragma once

#include "base/vector.h"
#include "profiler/settings/settings.h"

/* Start from zeroes. */
struct op_targets {
	char cgroup[2 * OP_CGROUP_PATH_MAX]; /* from the top of the hierarchy; or "" */
	OP_VECTOR(struct op_pid) processes;
};

/* The daemon is left out unless it is named. With none, -ESRCH or -ENOENT. May wait. */
int op_targets_list(struct op_targets *targets, const struct op_settings *settings,
                    const struct op_limits *limits, struct op_error *err);
void op_targets_free(struct op_targets *targets);
