#include "profiler/run/time_pool.h"

void op_time_pool_hold(struct op_time_pool *pool, const struct op_resolved_sample *sample,
                       uint64_t time, uint64_t weight)
{
	pool->last = *sample;
	pool->last.buffered.time = time;
	pool->last.buffered.period = weight;
	pool->has_last = true;
	/* Out of memory, the others share what would have been this one's. */
	if (weight && OP_VECTOR_RESERVE(&pool->held, pool->held.count + 1))
		pool->held.items[pool->held.count++] = pool->last;
}

size_t op_time_pool_share(struct op_time_pool *pool, struct op_resolved_sample **samples)
{
	const size_t count = pool->held.count;
	uint64_t weight = 0;

	if (!pool->has_last || !pool->ns)
		return 0;
	if (!count) {
		pool->last.buffered.time = pool->until;
		pool->last.buffered.period = pool->ns;
		pool->ns = 0;
		*samples = &pool->last;
		return 1;
	}
	for (size_t i = 0; i < count; i++)
		weight += pool->held.items[i].buffered.period;
	/* Each takes its part of what is left, so that rounding loses nothing. */
	for (size_t i = 0; i < count; i++) {
		uint64_t *period = &pool->held.items[i].buffered.period;
		const uint64_t share = (uint64_t)((unsigned __int128)pool->ns * *period / weight);

		weight -= *period;
		pool->ns -= share;
		*period = share;
	}
	pool->held.count = 0;
	*samples = pool->held.items;
	return count;
}

void op_time_pool_rotate(struct op_time_pool *pool, struct op_recorder *recorder,
                         const struct op_stack_store *old)
{
	for (size_t i = 0; i < pool->held.count; i++)
		op_recorder_reintern(recorder, old, NULL, &pool->held.items[i]);
	if (pool->has_last)
		op_recorder_reintern(recorder, old, NULL, &pool->last);
}

void op_time_pool_free(struct op_time_pool *pool)
{
	free(pool->held.items);
	*pool = (struct op_time_pool){ 0 };
}
