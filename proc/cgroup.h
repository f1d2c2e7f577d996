/* The cgroup hierarchy that perf_event uses. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/text.h"

/* Finds its mount point, such as /sys/fs/cgroup. */
int op_cgroup_root(struct op_text *path, struct op_error *err);

/* A process's cgroup in it, such as /system.slice/cron.service. Returns 0 or -errno. */
int op_cgroup_of(uint32_t pid, struct op_text *path);

/* The same two from the text of a mountinfo and of a cgroup file. False if it is not there. */
bool op_cgroup_parse_mounts(struct op_cursor mounts, struct op_text *path);
bool op_cgroup_parse_membership(struct op_cursor text, struct op_text *path);
