/* The counts of one moment, for the intervals and repeats of opfs stat. Plain data. */
#pragma once

#include "base/error.h"
#include "base/sample.h"
#include "base/text.h"

struct opfs_count {
	char event[256]; /* escaped; empty if the counter is not enabled */
	char modes[3];   /* ":u", ":k" or "" */
	bool is_time;    /* `value` is in nanoseconds */
	uint64_t value;
	uint64_t stolen_ns;
	uint64_t enabled_ns;
	uint64_t running_ns;
};

struct opfs_counts {
	uint64_t elapsed_ns;
	struct opfs_count counters[OP_NUMBERED_COUNTERS];
	char notes[4096]; /* what `summary` says below its counts */
};

/* Reads all but the notes from `metrics`, so that they are of the same moment. */
int opfs_counts_read(struct opfs_counts *counts, int dir, struct op_error *err);
int opfs_counts_read_notes(struct opfs_counts *counts, int dir, struct op_error *err);

/* A line for each counter, with what it counted between the two. `before` starts as zeroes. */
void opfs_counts_format_interval(struct op_text *text, const struct opfs_counts *before,
                                 const struct opfs_counts *now);
/* The mean of each counter over at least one run, with its standard error. */
void opfs_counts_format_means(struct op_text *text, const struct opfs_counts *runs, uint32_t count);
