/* A recording as its player sees it: the header, and where each record lies, in time order. */
#pragma once

#include <sys/stat.h>

#include "sources/group_reads.h"
#include "sources/perf_record.h"
#include "sources/replay/header.h"
#include "sources/replay/inflate.h"
#include "sources/replay/replay.h"

enum {
	OP_RECORDING_RUNS = 256
};

struct op_recorded {
	uint64_t time;
	uint64_t offset : 47;
	uint64_t inflated : 1; /* it lies among the unpacked records, not in the file */
	uint64_t event : 8;
	/*
	 * A file is made of runs of rising time, one for each reading of a ring. This numbers them,
	 * modulo OP_RECORDING_RUNS, so that each can be read in order through a window of its own.
	 */
	uint64_t run : 8;
};

struct op_recording {
	int fd;
	struct stat opened;
	struct op_inflated inflated;
	struct op_header header;
	OP_VECTOR(struct op_recorded) records;
	uint64_t lost_at_end; /* samples known to be lost that no record in `records` tells of */
	struct op_evsel evsels[OP_NUMBERED_COUNTERS];
	struct op_recording_info info;
};

/* op_record_parse, with CPU 0 for a record that names none. */
bool op_recording_parse(const struct op_recorded_event *event, struct op_cursor bytes,
                        struct op_record *record);

/* Gives each event that samples a counter and an evsel, once all records have been seen. */
int op_recording_assign_counters(struct op_recording *recording, struct op_error *err);

/* groups.c. The first takes each sample, and the second follows the assignment of counters. */
void op_header_note_reads(struct op_header *header, const struct op_recorded_event *leader,
                          const struct op_record *record);
void op_recording_link_groups(struct op_recording *recording);
/* Returns the state that has the counts for a leader's sample, or NULL. */
struct op_group_state *op_recording_read_group(const struct op_recording *recording,
                                               struct op_group_reads *reads,
                                               const struct op_recorded_event *leader,
                                               const struct op_record *record);

/* Fails if the file is not as it was when it was opened. */
int op_recording_check(const struct op_recording *recording, struct op_error *err);
int op_fail_changed(struct op_error *err);
