/*
 * The threads of one process as they are now, each with a sample that op_tasks can resolve. No
 * thread is stopped or signalled. A job does the reading, since a target's memory may stall for
 * ever.
 */
#pragma once

#include "base/vector.h"
#include "profiler/stacks/mutex.h"
#include "symbols/async.h"
#include "tasks/inspect.h"

struct op_snapshotter;

struct op_snapshot_options {
	uint64_t regs_mask; /* that of the op_tasks */
	size_t max_bytes;   /* of one snapshot; its threads share what is left for stacks */
	const char *cgroup; /* unless NULL or "", threads outside it are left out */
};

enum op_snapshot_flag {
	OP_SNAPSHOT_MEMORY = 1 << 0, /* without it, nothing is read that needs the address space */
	OP_SNAPSHOT_CHASE = 1 << 1,  /* a thread that runs or moves is read again, or sampled */
};

struct op_snapshot_thread {
	struct op_thread_view view;
	struct op_sample sample; /* its pc is 0 if there are no frames */
	struct op_mutex_wait mutex;
	bool moved; /* it ran while it was read, so its frames may be of different moments */
	/* All threads with this were off their CPUs together, while their mutexes were read. */
	bool simultaneous;
	bool gone;
	bool walk_failed; /* it lacks its interpreter's frames, for want of a worker's answer */
	int memory_error; /* -errno if its stack could not be read */
	/* These own what `view` and `sample` point to. */
	void *frames;
	void *stack;
	size_t bytes;
};

struct op_snapshot {
	struct op_async async;
	struct op_snapshotter *snapshotter;
	uint32_t pid;
	uint32_t tid; /* 0 for all of its threads */
	uint32_t flags;
	struct op_remote_target interpreter; /* its language is NULL if there is none */
	/* These are to be read only once it is done. */
	uint64_t worker_cpu_ns;
	int result;                                   /* 0 or -errno */
	OP_VECTOR(struct op_snapshot_thread) threads; /* by tid; none if the process has gone */
};

/* Loads a BPF program, or else settles for /proc. Returns NULL when out of memory. */
struct op_snapshotter *op_snapshotter_new(struct op_symbolizer *symbolizer,
                                          const struct op_snapshot_options *options);
/* Takes NULL. Snapshots may outlive it. */
void op_snapshotter_free(struct op_snapshotter *snapshotter);
/* Returns why /proc is used, which has few registers; or NULL. */
const char *op_snapshotter_limitation(const struct op_snapshotter *snapshotter);

/* Returns at once; NULL when out of memory. `tasks` tells the process's interpreter. */
struct op_snapshot *op_snapshot_start(struct op_snapshotter *snapshotter, struct op_tasks *tasks,
                                      uint32_t pid, uint32_t tid, uint32_t flags);

static inline bool op_snapshot_is_done(const struct op_snapshot *snapshot)
{
	return op_async_is_done(&snapshot->async);
}

/* Returns false at the deadline. */
static inline bool op_snapshot_wait(struct op_snapshot *snapshot, uint64_t deadline)
{
	return op_async_wait(&snapshot->async, deadline);
}

/* Takes NULL, and one that is not done. */
static inline void op_snapshot_free(struct op_snapshot *snapshot)
{
	if (snapshot)
		op_async_put(&snapshot->async);
}
