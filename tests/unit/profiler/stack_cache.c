#include "profiler/run/stack_cache.h"

#include "tests/unit/unit.h"

enum {
	KINDS = 1 << 7
};

/* Each bit of `kind` makes the sample differ in one more way. */
static struct op_sample sample_of(uint32_t kind, uint64_t time)
{
	static const uint64_t chains[2][3] = { { 1, 2, 3 }, { 1, 2, 4 } };

	return (struct op_sample){ .time = time,
		                   .pc = kind & 1,
		                   .pid = kind & 2,
		                   .tid = kind & 4,
		                   .cgroup = kind & 8,
		                   .counter = kind >> 4 & 1,
		                   .flags = kind >> 5 & 1,
		                   .capture = { .chain = chains[kind >> 6], .chain_count = 3 } };
}

static void only_an_equal_sample_since_the_last_clear_is_found(void **state UNUSED)
{
	static struct op_stack_cache cache;
	bool known[KINDS] = { 0 };

	for (uint64_t seed = 1, round = 0; round < 20000; round++) {
		const uint32_t kind = random_below(&seed, KINDS);
		const struct op_sample sample = sample_of(kind, round);
		struct op_stack_cache_slot *vacant = NULL;
		const struct op_stack_cache_value *found =
			op_stack_cache_find(&cache, &sample, &vacant);

		assert_int_equal(found ? found->stack : KINDS, known[kind] ? kind : KINDS);
		if (!found)
			op_stack_cache_add(&cache, vacant, &sample,
			                   &(struct op_stack_cache_value){ .stack = kind });
		known[kind] = true;
		if (!random_below(&seed, 500)) {
			op_stack_cache_clear(&cache);
			memset(known, 0, sizeof(known));
		}
	}
}

static void it_is_bounded_in_size_and_in_age(void **state UNUSED)
{
	static struct op_stack_cache cache;
	struct op_sample sample = sample_of(0, 0);
	struct op_stack_cache_slot *vacant = NULL;

	for (sample.pc = 0; sample.pc < OP_STACK_CACHE_SLOTS * 4; sample.pc++) {
		assert_null(op_stack_cache_find(&cache, &sample, &vacant));
		op_stack_cache_add(&cache, vacant, &sample, &(struct op_stack_cache_value){ 0 });
	}
	sample = sample_of(0, OP_STACK_CACHE_NS - 1);
	assert_non_null(op_stack_cache_find(&cache, &sample, &vacant));
	sample.time++;
	assert_null(op_stack_cache_find(&cache, &sample, &vacant));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_an_equal_sample_since_the_last_clear_is_found),
		cmocka_unit_test(it_is_bounded_in_size_and_in_age),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
