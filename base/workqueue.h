/*
 * Threads for work that may block for ever, such as opening a file. Jobs wait in lanes, one for
 * each thing that can stall, so that a stalled filesystem holds up only its own. Any thread may
 * call these; none of them waits for a job.
 */
#pragma once

#include <sys/queue.h>

#include "base/cause.h"
#include "base/cpu_share.h"
#include "base/ref.h"

enum op_lane_kind {
	OP_LANE_PIN,
	OP_LANE_READ,
	OP_LANE_CLOSE,
	OP_LANE_PROC,
	OP_LANE_JIT,
	OP_LANE_SYSTEM, /* the kernel's own files */
};

static inline uint64_t op_lane(enum op_lane_kind kind, uint64_t device)
{
	return device << 3 | kind;
}

/* Embedded in what it works on. */
struct op_pool_job {
	/* Called exactly once; if `cancelled`, only to let go of things. It may free the job. */
	void (*run)(struct op_pool_job *job, bool cancelled);
	uint32_t uid;     /* whose file it works on; each user but root has a limit on threads */
	bool speculative; /* nobody waits for it yet; all such jobs together get half of
	                     max_lane_jobs */
	/* The pool's own. */
	struct op_pool_lane *lane; /* NULL unless it is queued */
	TAILQ_ENTRY(op_pool_job) link;
};

enum {
	OP_POOL_MAX_THREADS = 48
};

struct op_pool_limits {
	uint32_t max_threads;
	uint32_t max_user_threads;
	uint32_t max_lane_jobs;
	struct op_cpu_share cpu; /* of all threads together */
};

struct op_pool;

/*
 * Each thread holds a reference to `owner`, which in turn owns the pool. `alarm` is called on a
 * thread of the pool, and must not block. NULL when out of memory.
 */
struct op_pool *op_pool_new(struct op_ref *owner, void (*alarm)(struct op_ref *owner),
                            const struct op_pool_limits *limits);
/* Cancels what has not begun, and waits a moment for the rest. */
void op_pool_stop(struct op_pool *pool);
void op_pool_free(struct op_pool *pool);

/* False, with the job untouched, if it cannot be queued. */
bool op_pool_submit(struct op_pool *pool, uint64_t lane, struct op_pool_job *job);
/* Why op_pool_submit has just failed. */
enum op_cause op_pool_refusal(struct op_pool *pool);
/* Moves a job to the front of its lane, if it is still queued. */
void op_pool_expedite(struct op_pool *pool, struct op_pool_job *job);
/* Returns how many jobs have ended with the pool's share of the CPU used up. */
uint64_t op_pool_throttled(struct op_pool *pool);
/* Has the alarm called once, no later than `time`. */
void op_pool_set_alarm(struct op_pool *pool, uint64_t time);
