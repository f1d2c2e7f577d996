/*
 * Time that is known exactly, but whose stacks were only sampled: a thread's time on the CPU, or
 * its short waits at one site. The samples are held for a while, and then share it by their
 * weights.
 */
#pragma once

#include "base/vector.h"
#include "profiler/run/recorder.h"

/* Start from zeroes. */
struct op_time_pool {
	uint64_t ns;
	uint64_t until;                            /* the end of the time that was added last */
	OP_VECTOR(struct op_resolved_sample) held; /* a sample's period is its weight */
	struct op_resolved_sample last;            /* takes the time if none is held */
	bool has_last;
};

static inline void op_time_pool_add(struct op_time_pool *pool, uint64_t from, uint64_t to)
{
	pool->ns += to - from;
	pool->until = to;
}

/* A sample of weight 0 is only kept as the last. */
void op_time_pool_hold(struct op_time_pool *pool, const struct op_resolved_sample *sample,
                       uint64_t time, uint64_t weight);

/*
 * Shares out the time. Returns the samples that got it, with their shares as periods, which are
 * valid until the pool is used again. If it never had a sample, returns none and keeps the time.
 */
size_t op_time_pool_share(struct op_time_pool *pool, struct op_resolved_sample **samples);

/* Moves the samples to the recorder's new stack store. */
void op_time_pool_rotate(struct op_time_pool *pool, struct op_recorder *recorder,
                         const struct op_stack_store *old);
void op_time_pool_free(struct op_time_pool *pool);
