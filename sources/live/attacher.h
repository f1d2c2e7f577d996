/* What the two halves of attaching to threads share: threads.c and forks.c. */
#pragma once

#include "sources/live/inheritance.h"
#include "sources/live/internal.h"

struct op_attacher {
	struct op_live *live;
	const struct op_cpuset *cpus;
	const struct op_cpuset *online;
	struct op_error *err;
	struct op_inheritance inheritance;
	OP_VECTOR(struct op_sideband) records;

	/*
	 * Two channels that last only while attaching. Forks are recorded on whole CPUs. Where that
	 * is not permitted it takes an event for each thread and CPU, so it is put off until a new
	 * thread appears.
	 */
	struct op_channel forks;
	struct op_channel sentinel;
	bool sees_forks;

	size_t fds_per_thread; /* at most */
	size_t left;           /* the threads that attach_slice has not come to */
	int result;            /* of attach_slice */
	uint64_t deadline;     /* 0 during the first turn */
};

/* Sets up the two temporary channels, and opens `forks` on whole CPUs if that is permitted. */
int op_attacher_watch_forks(struct op_attacher *attacher);
/* Reads what the rings hold. It may find that threads have to be attached to again. */
int op_attacher_take_records(struct op_attacher *attacher);

/* Closes the events of a thread, or with NULL those of all. */
void op_attacher_detach(struct op_attacher *attacher, const struct op_target_thread *root);
/* Closes the sentinels of threads whose `has_sentinel` has been cleared. */
void op_attacher_close_sentinels(struct op_attacher *attacher);
void op_attacher_close_temporary(struct op_attacher *attacher);
