/*
 * The image of one process's anonymous code, named by its /tmp/perf-PID.map, as the process sees
 * that path and that pid. Any thread may use one; only symbolizing waits.
 */
#pragma once

#include "symbols/symbolizer.h"

/*
 * For the process that has `pid` at `time`. `parent`, which may be NULL, is the perf map of the
 * process that it was forked from. Returns NULL when out of memory.
 */
struct op_image *op_perf_map_new(struct op_symbolizer *symbolizer, uint32_t pid, uint64_t time,
                                 struct op_image *parent);

enum op_perf_map_step {
	OP_PERF_MAP_LOCATE = 1 << 0, /* pin the process's /tmp while it can be reached */
	OP_PERF_MAP_READ = 1 << 1,   /* read the lines that the file has gained */
	OP_PERF_MAP_FINISH = 1 << 2, /* the process has exited: its pid may now be reused */
};

/* Queues the steps. Does nothing for an image that is not a perf map. */
void op_perf_map_request(struct op_image *image, uint32_t steps);
/* Returns the generation for a frame that is to be named by the lines read so far, and no later. */
uint32_t op_perf_map_generation(struct op_image *image);
