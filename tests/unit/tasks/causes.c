/* Why an address has no mapping. */
#include "tasks/internal.h"
#include "tests/unit/tasks/tasks_rig.h"

enum {
	CODE = 0x400000,
	PAGE = 0x1000,
	PAGES = 10000,
};

static void start_program(struct rig *rig, uint32_t pid, uint64_t pages)
{
	rig_sideband(rig,
	             (struct op_sideband){ .kind = OP_SIDEBAND_EXEC, .pid = pid, .name = "a" });
	for (uint64_t i = 0; i < pages; i++)
		rig_sideband(rig, (struct op_sideband){
					  .kind = OP_MMAP,
					  .pid = pid,
					  .map = { CODE + 2 * i * PAGE, PAGE, .executable = true },
					  .name = "/a" });
}

static enum op_cause cause_at_last_page(struct rig *rig, uint32_t pid)
{
	const struct op_sample sample = { .pid = pid, .pc = CODE + 2 * (PAGES - 1) * PAGE };

	assert_int_equal(rig_sample(rig, sample), 0);
	assert_int_equal(rig->trace.frames[0].role, OP_FRAME_UNKNOWN);
	return rig->trace.frames[0].cause;
}

static void the_budget_is_blamed_only_where_it_refused(void **state)
{
	struct rig *rig = rig_start(
		state, (struct op_tasks_options){ .replay = true, .max_bytes = 64 * KIB });

	start_program(rig, 10, 1);
	start_program(rig, 11, PAGES);
	assert_int_equal(cause_at_last_page(rig, 11), OP_CAUSE_TASK_BUDGET);
	assert_int_equal(cause_at_last_page(rig, 10), OP_CAUSE_UNMAPPED);
	start_program(rig, 11, 1);
	assert_int_equal(cause_at_last_page(rig, 11), OP_CAUSE_UNMAPPED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(the_budget_is_blamed_only_where_it_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
