/* What is kept for the next run stays within its limits, and gives way to what is in use. */
#include "symbols/idle.h"

#include "base/thread.h"
#include "symbols/quota.h"
#include "tests/unit/unit.h"

struct item {
	struct op_idle idle;
	atomic_bool freed;
};

static void mark_freed(struct op_idle *idle)
{
	CONTAINER_OF(idle, struct item, idle)->freed = true;
}

static void add(struct op_symbolizer *symbolizer, struct item *item, uint64_t key, size_t bytes)
{
	LOCKED(&symbolizer->lock);

	*item = (struct item){ { .key = key, .bytes = bytes, .free = mark_freed } };
	op_idle_add(symbolizer, &item->idle);
}

static void the_oldest_give_way(void **state UNUSED)
{
	static struct item items[5];
	struct op_symbolizer *symbolizer;

	assert_int_equal(op_symbolizer_new(&symbolizer, NULL), 0);
	for (size_t i = 0; i < 4; i++)
		add(symbolizer, &items[i], i, 40 * MIB);
	add(symbolizer, &items[4], 4, 129 * MIB);
	assert_true(items[0].freed && !items[1].freed && items[4].freed);

	op_symbolizer_set_max_bytes(symbolizer, 130 * MIB);
	pthread_mutex_lock(&symbolizer->lock);
	assert_true(op_quota_charge(symbolizer, 1, 20 * MIB));
	assert_true(items[1].freed && !items[2].freed);
	op_quota_uncharge(symbolizer, 1, 20 * MIB);
	pthread_mutex_unlock(&symbolizer->lock);

	items[2].idle.since -= 600 * NS_PER_SEC;
	op_idle_age(symbolizer);
	assert_true(items[2].freed);
	assert_false(items[3].freed);
	op_symbolizer_free(symbolizer);
	EVENTUALLY(items[3].freed);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(the_oldest_give_way) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
