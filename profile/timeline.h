/*
 * Splits the entries of a profile by thread and by slice of time, in a log beside them. Slices
 * start at 10 ms, and double as the run grows or memory runs short. If even one slice for the whole
 * run does not fit, the log is dropped. It does not lock.
 */
#pragma once

#include "base/util.h"

#define OP_MIN_SLICE_NS (10 * NS_PER_MS)

enum {
	OP_MAX_SLICES = 4096, /* from the earliest sample to the latest */
	OP_TIMELINE_RECENT = 512,
};

/* Several records may have the same entry, thread and slice. */
struct op_timeline_record {
	uint32_t entry;
	uint32_t tid;
	uint32_t slice; /* begins slice * slice_ns into the run */
	uint32_t samples;
	uint64_t weight;
};

/* All zeroes is a timeline that keeps nothing. */
struct op_timeline {
	struct op_timeline_record *records;
	uint32_t count;
	uint32_t capacity;
	uint32_t max_capacity;
	uint64_t slice_ns; /* 0 if nothing is kept */
	uint64_t earliest; /* times of samples */
	uint64_t latest;
	uint64_t slice_start; /* of `slice`, that of the last sample */
	uint64_t slice_end;
	uint32_t slice;
	uint32_t recent[OP_TIMELINE_RECENT]; /* by hash: a record that the next sample may join */
};

void op_timeline_start(struct op_timeline *timeline, size_t max_bytes);
/* Frees the log, and leaves a timeline that keeps nothing. */
void op_timeline_drop(struct op_timeline *timeline);
/* Lowers the limit on memory, giving up as much detail as that takes. */
void op_timeline_limit(struct op_timeline *timeline, size_t max_bytes);
/* Copies into a timeline of all zeroes, which is then only to be read. False when out of memory. */
bool op_timeline_copy(struct op_timeline *copy, const struct op_timeline *timeline);

/*
 * Adds a sample whose weight is the nanoseconds up to `time`, with a part in each of their slices.
 */
void op_timeline_add_span(struct op_timeline *timeline, uint32_t entry, uint32_t tid, uint64_t time,
                          uint64_t samples, uint64_t weight);
/* `time` is since the start of the run. Out of memory, it drops the log. */
void op_timeline_add(struct op_timeline *timeline, uint32_t entry, uint32_t tid, uint64_t time,
                     uint64_t samples, uint64_t weight);
