/* A job whose result a run's thread picks up later, unless it has dropped it by then. */
#pragma once

#include "symbols/internal.h"

/* The first member of a structure from malloc, which it frees. */
struct op_async {
	struct op_ref ref;
	struct op_work job;
	struct op_symbolizer *symbolizer;
	void (*work)(struct op_async *async);  /* skipped if the job is cancelled or dropped */
	void (*clear)(struct op_async *async); /* frees what the work made */
	uint64_t queued_at;
	atomic_bool done;
};

/* Needs `work` and `clear`. If it cannot be queued, it is done at once, without the work. */
void op_async_send(struct op_async *async, struct op_symbolizer *symbolizer, uint64_t queue);
void op_async_put(struct op_async *async);
/* Returns false at the deadline. A run's thread must not call it while draining. */
bool op_async_wait(struct op_async *async, uint64_t deadline);

static inline bool op_async_is_done(const struct op_async *async)
{
	return atomic_load_explicit(&async->done, memory_order_acquire);
}

/* Wakes all who wait for a job. Called with the lock, once the job's result can be seen. */
void op_symbolizer_announce(struct op_symbolizer *symbolizer);
