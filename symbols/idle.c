#include "symbols/idle.h"

#include "base/thread.h"

enum {
	COUNT_MAX = 1024
};

#define BYTES_MAX (128 * MIB)
#define AGE_NS (600 * NS_PER_SEC)

struct op_idle *op_idle_take(struct op_symbolizer *symbolizer, uint64_t key)
{
	struct op_idle *idle = op_map_remove(&symbolizer->idle_by_key, key);

	if (idle) {
		TAILQ_REMOVE(&symbolizer->idle, idle, link);
		symbolizer->idle_bytes -= idle->bytes;
	}
	return idle;
}

static void evict(struct op_symbolizer *symbolizer, uint64_t key)
{
	struct op_idle *idle = op_idle_take(symbolizer, key);

	if (idle)
		idle->free(idle);
}

static size_t max_bytes(const struct op_symbolizer *symbolizer)
{
	return MIN(BYTES_MAX, symbolizer->index_bytes_max -
	                              MIN(symbolizer->index_bytes, symbolizer->index_bytes_max));
}

void op_idle_add(struct op_symbolizer *symbolizer, struct op_idle *idle)
{
	evict(symbolizer, idle->key);
	if (idle->bytes > max_bytes(symbolizer) ||
	    !op_map_put(&symbolizer->idle_by_key, idle->key, idle)) {
		idle->free(idle);
		return;
	}
	idle->since = op_now();
	TAILQ_INSERT_TAIL(&symbolizer->idle, idle, link);
	symbolizer->idle_bytes += idle->bytes;
	op_workqueue_set_alarm(symbolizer->workqueue, idle->since + AGE_NS);
	op_idle_trim(symbolizer);
}

void op_idle_trim(struct op_symbolizer *symbolizer)
{
	while (symbolizer->idle_bytes > max_bytes(symbolizer) ||
	       symbolizer->idle_by_key.count > COUNT_MAX)
		evict(symbolizer, TAILQ_FIRST(&symbolizer->idle)->key);
}

void op_idle_free_all(struct op_symbolizer *symbolizer)
{
	while (symbolizer->idle_by_key.count)
		evict(symbolizer, TAILQ_FIRST(&symbolizer->idle)->key);
	op_map_free(&symbolizer->idle_by_key);
}

void op_idle_age(struct op_symbolizer *symbolizer)
{
	LOCKED(&symbolizer->lock);
	/* Those that are nearly due go too, which saves waking up for each. */
	const uint64_t soon = op_now() + AGE_NS / 8;
	const struct op_idle *idle;

	while ((idle = TAILQ_FIRST(&symbolizer->idle)) && idle->since + AGE_NS <= soon)
		evict(symbolizer, idle->key);
	if (idle)
		op_workqueue_set_alarm(symbolizer->workqueue, idle->since + AGE_NS);
}
