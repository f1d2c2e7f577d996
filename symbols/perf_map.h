/*
 * The image of one process's anonymous code, named by its jitdump file or its /tmp/perf-PID.map, as
 * the process sees that path and that pid. Any thread may use one; only symbolizing waits.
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

/* The rest is for a run's thread. It never waits. */

/* When its program got the pid by an exec, and when it lost it. These take any image. */
void op_perf_map_begin(struct op_image *image, uint64_t time);
void op_perf_map_end(struct op_image *image, uint64_t time);

/* The process has mapped this jitdump file, which is read in place of its perf map from now on. */
void op_perf_map_use_jitdump(struct op_image *image, const char *path, uint64_t start,
                             uint64_t end);

struct op_perf_map_state {
	uint64_t read_to; /* what the file had by this time has been read; 0 before any reading */
	uint64_t grew_at;
	bool exists;
	bool lags; /* its writer buffers, so it may lack code that runs already */
};

/* Takes any image. */
struct op_perf_map_state op_perf_map_state(const struct op_image *image);
/* Sees to it that the file is read up to `time`. Returns when that job was queued, or 0 if done. */
uint64_t op_perf_map_catch_up(struct op_image *image, uint64_t time);
/* Sets the generation of the image's own frames, which were sampled at `time`. */
void op_perf_map_date(struct op_image *image, uint64_t time, struct op_frame *frames, size_t count);
