/* A job whose result a run's thread picks up later, unless it has lost interest by then. */
#pragma once

#include "symbols/internal.h"

/* The first member of a structure from malloc, which it frees. */
struct op_errand {
	struct op_ref ref;
	struct op_pool_job job;
	struct op_symbols *symbols;
	void (*work)(struct op_errand *errand);  /* left out if it is cancelled or not wanted */
	void (*clear)(struct op_errand *errand); /* frees what the work made */
	uint64_t asked;
	atomic_bool done;
};

/* Needs `work` and `clear`. If it cannot be queued, it is done at once, without the work. */
void op_errand_send(struct op_errand *errand, struct op_symbols *symbols, uint64_t lane);
void op_errand_put(struct op_errand *errand);
/* False if the time ran out. Not for a run's thread, once it drains. */
bool op_errand_wait(struct op_errand *errand, uint64_t deadline);

static inline bool op_errand_is_done(const struct op_errand *errand)
{
	return atomic_load_explicit(&errand->done, memory_order_acquire);
}
