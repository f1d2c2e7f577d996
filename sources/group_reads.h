/*
 * A sample of a group's leader holds the totals of its members. This turns them into what each has
 * counted since the last sample. Start from { 0 }.
 */
#pragma once

#include "base/table.h"
#include "sources/perf_record.h"

struct op_group_reads {
	struct op_map states;
	size_t sweep_at;
};

/* Of one instance of a group in the kernel, or of one thread that shares it. Indexed by counter. */
struct op_group_state {
	uint64_t totals[OP_NUMBERED_COUNTERS];  /* as last read */
	uint64_t pending[OP_NUMBERED_COUNTERS]; /* counted, and in no sample yet */
	uint64_t key;
	uint32_t tid;    /* that it lives as long as, or 0 */
	bool has_gone;   /* that thread had exited at the last sweep */
	bool lost_track; /* the next totals only set the base */
};

/* Finds or makes a state. Returns NULL when there are too many, or out of memory. */
struct op_group_state *op_group_reads_state(struct op_group_reads *reads, uint64_t key,
                                            uint32_t tid);
/* Frees the states of this machine's threads that are long gone, once there are many. */
void op_group_reads_sweep(struct op_group_reads *reads);
void op_group_reads_free(struct op_group_reads *reads);

/* Takes new totals, and credits their growth to `owner`, unless that is NULL. */
void op_group_advance(struct op_group_state *state, const uint64_t totals[OP_NUMBERED_COUNTERS],
                      struct op_group_state *owner);
/* Gives the record's sample the pending counts of `counters` (bits), as an OP_SECTION_COUNTS. */
void op_group_attach(const struct op_group_state *owner, uint32_t counters,
                     struct op_record *record);

/* Called once that sample has been queued. Takes NULL. */
static inline void op_group_settle(struct op_group_state *owner)
{
	if (owner)
		memset(owner->pending, 0, sizeof(owner->pending));
}

/* Walks the PERF_SAMPLE_READ of a record whose event has PERF_FORMAT_GROUP. */
struct op_group_walk {
	struct op_cursor in;
	uint64_t format;
	uint64_t value;
	uint64_t id; /* 0 without PERF_FORMAT_ID */
};

struct op_group_walk op_group_walk_start(const struct perf_event_attr *attr,
                                         const struct op_record *record);
/* Moves to the next member, the leader being the first. Returns false at the end. */
bool op_group_walk_next(struct op_group_walk *walk);
