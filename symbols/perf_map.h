/*
 * Names for one process's anonymous code, from its /tmp/perf-PID.map, as the process sees that
 * path and that pid. Any thread may use one; only op_perf_map_name waits.
 */
#pragma once

#include "symbols/internal.h"

struct op_perf_map;

/*
 * For the process that has `pid` at `time`. `parent`, which may be NULL, is that of the process it
 * was forked from. NULL when out of memory.
 */
struct op_perf_map *op_perf_map_new(struct op_symbolizer *symbolizer, uint32_t pid, uint64_t time,
                                    struct op_perf_map *parent);
/* Takes NULL. */
void op_perf_map_put(struct op_perf_map *perf_map);

enum op_perf_map_step {
	OP_PERF_MAP_LOCATE = 1 << 0, /* hold on to the process's /tmp while it can be reached */
	OP_PERF_MAP_READ = 1 << 1,   /* take in what the file has gained */
	OP_PERF_MAP_FINISH =
		1 << 2, /* the process has ended: after this, the file may be another's */
};

void op_perf_map_request(struct op_perf_map *perf_map, uint32_t steps);
/* Has the file read, and names frames whose offsets are addresses. Gives 0 or -ENOMEM. */
int op_perf_map_name(struct op_perf_map *perf_map, uint64_t deadline, const struct op_frame *frames,
                     size_t count, struct op_name *names, struct op_arena *strings);
