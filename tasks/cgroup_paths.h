/* The paths of cgroups by id, those that have been removed too. For one run's thread. */
#pragma once

#include "symbols/internal.h"

/* Start from { 0 }, which never looks at this machine. */
struct op_cgroup_paths {
	struct op_symbolizer *symbolizer;
	struct op_map entries;
	struct op_cgroup_scan *scan;
	size_t purge_at;
};

/* Begins to list this machine's cgroups, which may be gone by the time that samples name them. */
void op_cgroup_paths_watch(struct op_cgroup_paths *paths, struct op_symbolizer *symbolizer);
void op_cgroup_paths_free(struct op_cgroup_paths *paths);
void op_cgroup_paths_add(struct op_cgroup_paths *paths, uint64_t id, const char *path);

/*
 * Returns the path of a cgroup that existed at `time`, valid until the next of these calls, or
 * NULL. `queued_at` is set to the start time of the pending lookup, or 0.
 */
const char *op_cgroup_paths_find(struct op_cgroup_paths *paths, uint64_t id, uint64_t time,
                                 uint64_t *queued_at);
