/* A confined instance's last guard: samples that the kernel takes while a neighbour is current. */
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(only_samples_of_its_own_cgroup_are_shown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
