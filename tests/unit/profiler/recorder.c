/* The recorder: which samples it takes, and what it sums them by. */
#include "profiler/run/recorder.h"
#include "tests/unit/tasks/tasks_rig.h"

enum {
	OWN = 11,
	BELOW,
	NEIGHBOUR,
	LOOKS_ALIKE,
};

/* No cgroup has this id. */
#define NOWHERE (UINT64_MAX - 5)

static int resolve_in(struct op_recorder *recorder, uint64_t cgroup)
{
	const struct op_sample sample = {
		.time = op_now(), .period = 1, .cgroup = cgroup, .flags = OP_SAMPLE_KERNEL
	};
	struct op_resolved_sample resolved;

	return op_recorder_resolve(recorder, &sample, false, &resolved);
}

/* A confined instance's last guard: samples that the kernel takes while a neighbour is current. */
static void only_samples_of_its_own_cgroup_are_shown(void **state)
{
	static const char *const paths[] = { "/app", "/app/worker", "/other", "/application" };
	const struct rig *rig = rig_start(state, (struct op_tasks_options){ 0 });
	AUTO_FREE struct op_plan *plan = calloc(1, sizeof(*plan));
	AUTO_FREE struct op_recorder *recorder = calloc(1, sizeof(*recorder));
	struct op_results results = { .profile_bytes = MIB };

	if (!plan || !recorder || !op_results_open(&results, 1) ||
	    !op_results_rotate(&results, 0, NULL))
		abort();
	memcpy(plan->cgroup, paths[0], strlen(paths[0]) + 1);
	memcpy(plan->limits.cgroup, plan->cgroup, sizeof(plan->limits.cgroup));
	recorder->plan = plan;
	recorder->results = &results;
	recorder->tasks = rig->tasks;
	for (uint64_t i = 0; i < ARRAY_SIZE(paths); i++)
		op_tasks_apply(rig->tasks,
		               &(struct op_sideband){ op_now(), OP_SIDEBAND_CGROUP,
		                                      .cgroup = OWN + i, .name = paths[i] });
	assert_int_equal(resolve_in(recorder, OWN), 0);
	assert_int_equal(resolve_in(recorder, NEIGHBOUR), -ESRCH);
	assert_int_equal(resolve_in(recorder, BELOW), 0);
	assert_int_equal(resolve_in(recorder, LOOKS_ALIKE), -ESRCH);
	assert_int_equal(resolve_in(recorder, NOWHERE), -EACCES);
	op_results_close(&results);
}

static void equal_samples_keep_their_thread_and_slice(void **state)
{
	static const struct {
		uint32_t tid;
		uint64_t ms;
	} taken[] = { { 7, 1 }, { 7, 2 }, { 8, 3 }, { 7, 9 }, { 7, 10 }, { 7, 25 }, { 7, 29 } };
	const struct rig *rig = rig_start(state, (struct op_tasks_options){ 0 });
	AUTO_FREE struct op_plan *plan = calloc(1, sizeof(*plan));
	AUTO_FREE struct op_recorder *recorder = calloc(1, sizeof(*recorder));
	struct op_results results = {
		.profile_bytes = MIB,
		.current.stats = { .start_ns = op_now(), .counters = { { .rate = 999 } } },
	};
	uint32_t samples[2][3] = { 0 };

	if (!plan || !recorder || !op_results_open(&results, 1) ||
	    !op_results_rotate(&results, 0, NULL))
		abort();
	recorder->plan = plan;
	recorder->results = &results;
	recorder->tasks = rig->tasks;
	recorder->coalesces = true;
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++) {
		const struct op_sample sample = {
			.time = results.current.stats.start_ns + taken[i].ms * NS_PER_MS,
			.period = 1,
			.tid = taken[i].tid,
			.flags = OP_SAMPLE_KERNEL,
		};

		assert_int_equal(op_recorder_add(recorder, &sample, true), 0);
	}
	/* The first sample misses the stack cache; those at 9 and 29 ms are coalesced. */
	assert_int_equal(recorder->count, 5);
	op_recorder_flush(recorder);
	const struct op_timeline *timeline = op_profile_sums(results.current.profiles[0]).timeline;

	for (uint32_t i = 0; i < timeline->count; i++)
		samples[timeline->records[i].tid - 7][timeline->records[i].slice] +=
			timeline->records[i].samples;
	assert_memory_equal(samples, ((uint32_t[2][3]){ { 3, 1, 2 }, { 1, 0, 0 } }),
	                    sizeof(samples));
	op_results_close(&results);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(only_samples_of_its_own_cgroup_are_shown),
		RIG_TEST(equal_samples_keep_their_thread_and_slice),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
