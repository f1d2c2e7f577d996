/*
 * Threads for work that may block for ever, such as opening a file. Work items wait in serial
 * queues, one for each thing that can stall, so that a stalled filesystem holds up only its own.
 * Any thread may call these; none of them waits for an item.
 */
#pragma once

#include <sys/queue.h>

#include "base/cause.h"
#include "base/cpu_share.h"
#include "base/ref.h"

enum op_queue_kind {
	OP_QUEUE_PIN,
	OP_QUEUE_READ,
	OP_QUEUE_CLOSE,
	OP_QUEUE_PROC,
	OP_QUEUE_JIT,
	OP_QUEUE_SYSTEM, /* the kernel's own files */
};

static inline uint64_t op_queue_key(enum op_queue_kind kind, uint64_t device)
{
	return device << 3 | kind;
}

/* Embedded in what it works on. */
struct op_work {
	/* Called exactly once; if `cancelled`, only to release resources. It may free the item. */
	void (*run)(struct op_work *work, bool cancelled);
	uint32_t uid;     /* whose file it works on; each user but root has a limit on threads */
	bool speculative; /* nobody waits yet; these share half of max_queue_jobs */
	/* Private to the work queue. */
	struct op_workqueue_queue *queue; /* NULL unless it is queued */
	TAILQ_ENTRY(op_work) link;
};

enum {
	OP_WORKQUEUE_MAX_THREADS = 48
};

struct op_workqueue_limits {
	uint32_t max_threads;
	uint32_t max_user_threads;
	uint32_t max_queue_jobs;
	struct op_cpu_share cpu; /* of all threads together */
};

struct op_workqueue;

/*
 * Each thread holds a reference to `owner`, which in turn owns the work queue. `alarm` is called on
 * one of the threads, and must not block. Returns NULL when out of memory.
 */
struct op_workqueue *op_workqueue_new(struct op_ref *owner, void (*alarm)(struct op_ref *owner),
                                      const struct op_workqueue_limits *limits);
/* Cancels what has not begun, and waits a moment for the rest. */
void op_workqueue_stop(struct op_workqueue *workqueue);
void op_workqueue_free(struct op_workqueue *workqueue);

/* Returns false, with the item untouched, if it cannot be queued. */
bool op_workqueue_submit(struct op_workqueue *workqueue, uint64_t queue, struct op_work *work);
/* Returns why op_workqueue_submit has just failed. */
enum op_cause op_workqueue_refusal(struct op_workqueue *workqueue);
/* Moves an item to the front of its queue, if it is still queued. */
void op_workqueue_expedite(struct op_workqueue *workqueue, struct op_work *work);
/* Adds CPU time that another process has spent on an item to the work queue's share. */
void op_workqueue_charge(struct op_workqueue *workqueue, uint64_t cpu_ns);
/* Returns how many items have ended with the work queue's share of the CPU used up. */
uint64_t op_workqueue_throttled(struct op_workqueue *workqueue);
/* Schedules one call of `alarm`, no later than `time`. */
void op_workqueue_set_alarm(struct op_workqueue *workqueue, uint64_t time);
