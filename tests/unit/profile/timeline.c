/* A profile's detail by thread and time: exact while it fits, and the first thing to give way. */
#include "profile/profile.h"
#include "tests/unit/report/fake_symbolizer.h"

struct event {
	uint32_t entry;
	uint32_t tid;
	uint64_t time;
	uint64_t weight;
};

/* Checks that the records sum to the events, for each entry, thread and slice. */
static void assert_matches(const struct op_timeline *timeline, const struct event *events,
                           size_t count)
{
	uint64_t difference = 0;
	uint64_t samples = 0;

	assert_true(timeline->slice_ns >= OP_MIN_SLICE_NS);
	for (const struct event *event = events; event < events + count; event++)
		difference += event->weight * op_hash_mix((uint64_t)event->entry << 32 | event->tid,
		                                          event->time / timeline->slice_ns);
	for (uint32_t i = 0; i < timeline->count; i++) {
		const struct op_timeline_record *record = &timeline->records[i];

		difference -=
			record->weight *
			op_hash_mix((uint64_t)record->entry << 32 | record->tid, record->slice);
		samples += record->samples;
	}
	assert_int_equal(difference, 0);
	assert_int_equal(samples, count);
}

/* Adds 20,000 samples, a little out of order. Returns the width of a slice, 0 if none is kept. */
static uint64_t run_for(uint64_t start, uint64_t duration, uint32_t threads, size_t max_bytes)
{
	static struct event events[20000];
	struct op_timeline timeline;
	uint64_t seed = 1;

	op_timeline_start(&timeline, max_bytes);
	for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
		struct event *event = &events[i];

		event->entry = random_below(&seed, 8);
		event->tid = 100 + random_below(&seed, threads);
		event->time = start + duration / ARRAY_SIZE(events) * (i + random_below(&seed, 20));
		event->weight = 1 + random_below(&seed, 1000);
		op_timeline_add(&timeline, event->entry, event->tid, event->time, 1, event->weight);
		assert_true(timeline.capacity * sizeof(*timeline.records) <= max_bytes);
	}
	const uint64_t slice_ns = timeline.slice_ns;

	if (slice_ns)
		assert_matches(&timeline, events, ARRAY_SIZE(events));
	op_timeline_drop(&timeline);
	return slice_ns;
}

static void slices_widen_as_a_run_grows(void **state UNUSED)
{
	const uint64_t day = NS_PER_SEC * 86400;

	assert_int_equal(run_for(0, 40 * NS_PER_SEC, 4, 8 * MIB), 10 * NS_PER_MS);
	assert_int_equal(run_for(0, 60 * NS_PER_SEC, 4, 8 * MIB), 20 * NS_PER_MS);
	assert_int_equal(run_for(0, day, 4, 8 * MIB), 40960 * NS_PER_MS);
	/* An interval late in a long run is as fine as the number of a slice allows. */
	assert_int_equal(run_for(100 * day, 10 * NS_PER_SEC, 4, 8 * MIB), 10 * NS_PER_MS);
	assert_int_equal(run_for(600 * day, 10 * NS_PER_SEC, 4, 8 * MIB), 20 * NS_PER_MS);
}

static void time_gives_way_before_threads(void **state UNUSED)
{
	assert_in_range(run_for(0, 10 * NS_PER_SEC, 4, 32 * KIB), 320 * NS_PER_MS, 3 * NS_PER_SEC);
	assert_true(run_for(0, 10 * NS_PER_SEC, 90, 32 * KIB) > 10 * NS_PER_SEC);
	assert_int_equal(run_for(0, 10 * NS_PER_SEC, 1000, 32 * KIB), 0);
	assert_int_equal(run_for(0, 10 * NS_PER_SEC, 1, 0), 0);
}

static void samples_of_one_slice_share_a_record(void **state UNUSED)
{
	struct op_timeline timeline;

	op_timeline_start(&timeline, MIB);
	for (uint32_t i = 0; i < 1000; i++)
		op_timeline_add(&timeline, 1, 7 + i % 2, i, 1, 1);
	assert_int_equal(timeline.count, 2);
	op_timeline_add(&timeline, 1, 7, 0, UINT32_MAX, 1);
	assert_int_equal(timeline.count, 3);
	op_timeline_drop(&timeline);
}

/* Returns how many distinct stacks are stored whole, before the first loses its callers. */
static uint32_t stacks_that_fit(bool with_timeline)
{
	struct op_image image = { 0 };
	struct op_stack_store *store = op_stack_store_new(MIB);
	struct op_profile *profile = op_profile_new(store);
	struct op_stack_trace trace;
	uint32_t count = 0;

	if (with_timeline)
		op_profile_keep_timeline(profile, 1);
	for (;; count++) {
		const uint32_t id = op_stack_store_add_stack(
			store, TRACE(&trace, in_function(&image, 0), in_function(&image, count)));

		if (op_stack_store_stack(store, id).frames[1] == OP_OVER_LIMIT)
			break;
		op_profile_add_at(profile, &(struct op_profile_entry){ 0, id, 1, 1 }, 7, count);
		op_profile_fit_timeline(profile);
		if (count == 1000)
			assert_int_equal(op_profile_sums(profile).timeline != NULL, with_timeline);
	}
	assert_true(count > 1000);
	assert_null(op_profile_sums(profile).timeline);
	op_profile_free(profile);
	op_ref_put(op_stack_store_ref(store));
	return count;
}

static void a_timeline_costs_no_stack(void **state UNUSED)
{
	assert_int_equal(stacks_that_fit(true), stacks_that_fit(false));
}

static void a_lower_limit_keeps_the_sums(void **state UNUSED)
{
	static struct event events[4000];
	struct op_timeline timeline;

	op_timeline_start(&timeline, MIB);
	for (uint32_t i = 0; i < ARRAY_SIZE(events); i++) {
		events[i] = (struct event){ 1, 7, i * OP_MIN_SLICE_NS, i };
		op_timeline_add(&timeline, 1, 7, events[i].time, 1, i);
	}
	op_timeline_limit(&timeline, 8 * KIB);
	assert_true(timeline.capacity * sizeof(*timeline.records) <= 8 * KIB);
	assert_matches(&timeline, events, ARRAY_SIZE(events));
	op_timeline_drop(&timeline);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(slices_widen_as_a_run_grows),
		cmocka_unit_test(time_gives_way_before_threads),
		cmocka_unit_test(samples_of_one_slice_share_a_record),
		cmocka_unit_test(a_timeline_costs_no_stack),
		cmocka_unit_test(a_lower_limit_keeps_the_sums),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
