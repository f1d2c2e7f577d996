/* The cgroup that a setting names. */
#pragma once

#include "base/vector.h"
#include "profiler/settings/settings.h"

/*
 * Opens the cgroup `path` below the cgroup `top`; either may be "". Returns its descriptor or
 * -errno. Errors never reveal `top`.
 */
int op_target_open_cgroup(const char *top, const char *path, struct op_error *err);

struct op_members {
	OP_VECTOR(uint32_t) pids;
};

/* Adds the processes of an open cgroup and of those below it, as far as they can be listed. */
void op_target_list_members(int cgroup, struct op_members *members);
