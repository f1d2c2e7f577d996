/*
 * Tells which threads have inherited the events that are being opened on their ancestors.
 *
 * clone() copies its caller's events early, and writes the FORK record last. So a child has none of
 * them if its record precedes the first open. It has all if its parent was outside clone() at some
 * time between the last open and the record. Any other child is doubtful, until a SWITCH record
 * shows that it has the sentinel, an event that is opened after all others.
 *
 * A parent can stay in clone() for long, as that copies every mapping and descriptor. So one that
 * does not sleep gets a witness: a clock that takes one sample, in user mode.
 */
#pragma once

#include <linux/perf_event.h>

#include "base/arena.h"
#include "base/sample.h"
#include "base/table.h"
#include "base/vector.h"

enum op_coverage {
	OP_COVERAGE_NONE,
	OP_COVERAGE_OWN,       /* events were opened on it */
	OP_COVERAGE_INHERITED, /* it has all those of `root` */
	OP_COVERAGE_DOUBTFUL,  /* it has all, some or none of them */
};

struct op_target_thread {
	uint32_t pid;
	uint32_t tid;
	enum op_coverage coverage;
	struct op_target_thread *root; /* whose events it has; itself with OP_COVERAGE_OWN */
	uint64_t forked_at;            /* 0 if no record tells */
	bool gone;

	/* The rest is of a thread with events of its own. */
	uint64_t first_open;
	uint64_t last_open;
	uint64_t settled_at; /* it was outside clone() between last_open and this; 0 if unknown */
	struct perf_event_mmap_page *witness; /* its ring, or NULL */
	uint64_t runtime;                     /* its CPU time, as first read */
	uint32_t attempts;
	bool hides_syscall; /* we may not read which one it is in */
	bool wants_sentinel;
	bool has_sentinel;
	bool in_doubt; /* scratch: a living descendant is doubtful */
};

/* Start from zeroes with `witness_room` set. */
struct op_inheritance {
	OP_VECTOR(struct op_target_thread *) threads;
	struct op_map by_tid;
	struct op_arena arena;
	size_t witness_room;    /* how much more memory they may lock */
	uint64_t switches_from; /* an earlier record may be that of a child's own sentinel */
};

/* Finds a thread, or adds it without coverage. Returns NULL when out of memory. */
struct op_target_thread *op_inheritance_thread(struct op_inheritance *inheritance, uint32_t pid,
                                               uint32_t tid);
/* What the child of a FORK record has inherited, and from which root. Records go in time order. */
enum op_coverage op_inheritance_of_fork(struct op_inheritance *inheritance,
                                        const struct op_sideband *fork,
                                        struct op_target_thread **root);
/* Takes a SWITCH record that a sentinel wrote. */
void op_inheritance_take_switch(struct op_inheritance *inheritance,
                                const struct op_sideband *sideband);
/* Notes that the events of `root` have been closed, and so their copies too. NULL: everyone's. */
void op_inheritance_uncover(struct op_inheritance *inheritance,
                            const struct op_target_thread *root);
void op_inheritance_free(struct op_inheritance *inheritance);

/* Looks whether a thread has gone, and whether one with its own events has settled. */
void op_inheritance_observe(struct op_inheritance *inheritance, struct op_target_thread *thread);
