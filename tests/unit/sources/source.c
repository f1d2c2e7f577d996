/* Samples that take the fast path come out as they would have through the merge. */
#include "sources/source.h"
#include "tests/unit/unit.h"

enum {
	CPUS = 3,
	PASS_NS = 1000,
};

/* A sample's pc is the time that it was given. */
struct rig {
	struct op_sink sink;
	uint64_t seed;
	uint64_t last_sample;
	uint64_t last_sideband;
	uint64_t sum; /* of the pcs that have gone in, less those that have come out */
	uint64_t shortcuts;
};

static void come_out(struct rig *rig, const struct op_sample *sample)
{
	assert_true(sample->time >= rig->last_sideband);
	assert_true(rig->sink.any_order || sample->time >= rig->last_sample);
	rig->last_sample = MAX(rig->last_sample, sample->time);
	rig->sum -= sample->pc;
}

static bool take(struct op_sink *sink, const struct op_sample *sample)
{
	struct rig *rig = CONTAINER_OF(sink, struct rig, sink);

	assert_true(sample->time <= sink->until);
	if (!random_below(&rig->seed, 50))
		return false;
	come_out(rig, sample);
	rig->shortcuts++;
	return true;
}

/* Now and then a record lands behind a later one. */
static void drain_cpu(struct rig *rig, uint32_t cpu, uint64_t start, uint64_t horizon, bool alone)
{
	struct op_fast_path fast_path = op_fast_path_open(&rig->sink, horizon, alone);

	for (uint64_t at = start; at < start + PASS_NS; at += random_below(&rig->seed, 100)) {
		const uint64_t time = at - (random_below(&rig->seed, 30) ? 0 : 300);
		const struct op_sample sample = { .time = time, .pc = time, .cpu = cpu };

		rig->sum += sample.pc;
		assert_true(op_fast_path_take(&fast_path, &rig->sink, &sample) ||
		            op_merge_queue_add_sample(rig->sink.merge_queue, &sample));
	}
	op_fast_path_close(&fast_path, &rig->sink);
}

static void merge(struct rig *rig, uint64_t horizon)
{
	struct op_item item;

	for (; op_merge_queue_peek(rig->sink.merge_queue, horizon, &item);
	     op_merge_queue_pop(rig->sink.merge_queue)) {
		if (item.kind == OP_ITEM_SAMPLE) {
			come_out(rig, &item.sample);
		} else {
			assert_true(item.sideband.time > rig->last_sample);
			rig->last_sideband = item.sideband.time;
		}
	}
}

static void run(bool any_order)
{
	struct rig rig = { { op_merge_queue_new(CPUS, MIB), .take = take, .any_order = any_order },
		           1 };

	for (uint64_t start = PASS_NS; start < 2000 * PASS_NS; start += PASS_NS) {
		const uint64_t horizon = start + PASS_NS - 1 - random_below(&rig.seed, 200);
		const struct op_sideband sideband = { start + random_below(&rig.seed, PASS_NS),
			                              OP_SIDEBAND_EXEC, .name = "" };
		const uint32_t busy = 1 + random_below(&rig.seed, CPUS);

		rig.sink.until = horizon - random_below(&rig.seed, 2) * 500;
		if (random_below(&rig.seed, 2))
			assert_true(op_merge_queue_add_sideband(rig.sink.merge_queue, &sideband));
		merge(&rig, MIN(start - 1, rig.sink.until));
		for (uint32_t cpu = 0; cpu < busy; cpu++)
			drain_cpu(&rig, cpu, start, horizon, cpu + 1 == busy);
		merge(&rig, rig.sink.until);
	}
	merge(&rig, UINT64_MAX);
	assert_int_equal(rig.sum, 0);
	assert_true(rig.shortcuts > 1000);
	op_merge_queue_free(rig.sink.merge_queue);
}

static void samples_for_a_buffer_stay_in_time_order(void **state UNUSED)
{
	run(false);
}

static void samples_that_are_summed_stay_in_order_with_sideband(void **state UNUSED)
{
	run(true);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_for_a_buffer_stay_in_time_order),
		cmocka_unit_test(samples_that_are_summed_stay_in_order_with_sideband),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
