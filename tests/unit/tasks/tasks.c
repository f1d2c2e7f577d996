/* What side-band records do to tasks. They are replayed, so nothing comes from /proc. */
#include <linux/perf_event.h>

#include "tasks/internal.h"
#include "tests/unit/tasks/tasks_rig.h"

enum {
	CODE = 0x400000,
	PAGE = 0x1000,
};

static void map(struct rig *rig, uint32_t pid, uint64_t start, const char *path)
{
	rig_sideband(rig,
	             (struct op_sideband){ .kind = OP_MMAP,
	                                   .pid = pid,
	                                   .map = { start, PAGE, 2 * PAGE, .executable = true },
	                                   .name = path });
}

static void exec(struct rig *rig, uint32_t pid, const char *path)
{
	rig_sideband(rig, (struct op_sideband){
				  .kind = OP_SIDEBAND_EXEC, .pid = pid, .name = path + 1 });
	map(rig, pid, CODE, path);
}

static void spawn(struct rig *rig, uint32_t pid, uint32_t tid, uint32_t parent, uint32_t parent_tid)
{
	rig_sideband(rig, (struct op_sideband){ .kind = OP_SIDEBAND_FORK,
	                                        .pid = pid,
	                                        .tid = tid,
	                                        .parent = { parent, parent_tid } });
}

static void end(struct rig *rig, uint32_t pid, uint32_t tid)
{
	rig_sideband(rig, (struct op_sideband){ .kind = OP_SIDEBAND_EXIT, .pid = pid, .tid = tid });
}

static void rename_to(struct rig *rig, uint32_t pid, uint32_t tid, const char *name)
{
	rig_sideband(rig, (struct op_sideband){
				  .kind = OP_SIDEBAND_COMM, .pid = pid, .tid = tid, .name = name });
}

/* `path` is NULL if nothing is to be mapped there. */
static void expect(struct rig *rig, uint32_t pid, uint32_t tid, const char *comm, const char *path)
{
	assert_int_equal(
		rig_sample(rig, (struct op_sample){ .pid = pid, .tid = tid, .pc = CODE + 8 }), 0);
	assert_string_equal(rig->task->comm, comm);
	assert_int_equal(rig->trace.frames[0].role, path ? OP_FRAME_EXACT : OP_FRAME_UNKNOWN);
	if (!path)
		return;
	assert_string_equal(op_image_path(rig->trace.frames[0].image), path);
	assert_int_equal(rig->trace.frames[0].offset, 2 * PAGE + 8);
	assert_int_equal(rig->trace.mapping_count, 1);
}

static struct rig *start(void **state)
{
	struct rig *rig = rig_start(state, (struct op_tasks_options){ .replay = true });

	exec(rig, 10, "/shell");
	return rig;
}

static void a_child_is_its_parent_until_it_calls_exec(void **state)
{
	struct rig *rig = start(state);

	spawn(rig, 11, 11, 10, 10);
	map(rig, 10, CODE, "/plugin (deleted)");
	expect(rig, 11, 11, "shell", "/shell");
	exec(rig, 11, "/tool");
	expect(rig, 11, 11, "tool", "/tool");
	assert_string_equal(op_image_path(rig->task->exe), "/tool");
	expect(rig, 10, 10, "shell", "/plugin");
	assert_string_equal(op_image_path(rig->task->exe), "/shell");
}

static void a_thread_has_a_name_of_its_own(void **state)
{
	struct rig *rig = start(state);

	spawn(rig, 10, 11, 10, 10);
	rename_to(rig, 10, 11, "a name that is too long");
	spawn(rig, 12, 12, 10, 11);
	expect(rig, 12, 12, "a name that is ", "/shell");
	expect(rig, 10, 11, "a name that is ", "/shell");
	const uint64_t version = rig->task->version;

	expect(rig, 10, 11, "a name that is ", "/shell");
	assert_int_equal(rig->task->version, version);
	rename_to(rig, 10, 10, "leader");
	expect(rig, 10, 11, "a name that is ", "/shell");
	assert_string_equal(rig->task->process_comm, "leader");
	assert_int_not_equal(rig->task->version, version);
}

static void a_process_outlives_its_leader(void **state)
{
	struct rig *rig = start(state);

	spawn(rig, 10, 11, 10, 10);
	end(rig, 10, 10);
	op_tasks_expire(rig->tasks, op_now() + 10 * NS_PER_SEC);
	expect(rig, 10, 11, "shell", "/shell");
	assert_string_equal(rig->task->process_comm, "shell");
	assert_int_equal(op_tasks_alive(rig->tasks), 1);
}

static void a_thread_that_calls_exec_becomes_the_leader(void **state)
{
	struct rig *rig = start(state);

	spawn(rig, 10, 11, 10, 10);
	end(rig, 10, 10);
	exec(rig, 10, "/tool");
	op_tasks_expire(rig->tasks, op_now() + 10 * NS_PER_SEC);
	expect(rig, 10, 10, "tool", "/tool");
	end(rig, 10, 10);
	assert_int_equal(op_tasks_alive(rig->tasks), 0);
}

static void samples_just_after_an_exit_are_still_known(void **state)
{
	struct rig *rig = start(state);

	end(rig, 10, 10);
	op_tasks_expire(rig->tasks, op_now());
	expect(rig, 10, 10, "shell", "/shell");
	expect(rig, 10, UINT32_MAX, "shell", "/shell");
	op_tasks_expire(rig->tasks, op_now() + 10 * NS_PER_SEC);
	expect(rig, 10, 10, "[unknown]", NULL);
	expect(rig, 0, 0, "swapper", NULL);
}

static void a_reused_id_keeps_nothing(void **state)
{
	struct rig *rig = start(state);

	end(rig, 10, 10);
	spawn(rig, 10, 10, 99, 99);
	expect(rig, 10, 10, "[unknown]", NULL);
	exec(rig, 20, "/server");
	spawn(rig, 20, 10, 20, 20);
	expect(rig, 20, 10, "server", "/server");
	assert_int_equal(op_tasks_alive(rig->tasks), 2);
}

static void processes_share_the_image_of_one_file(void **state)
{
	struct rig *rig = start(state);

	expect(rig, 10, 10, "shell", "/shell");
	const struct op_image *image = rig->trace.frames[0].image;

	exec(rig, 11, "/shell");
	expect(rig, 11, 11, "shell", "/shell");
	assert_ptr_equal(rig->trace.frames[0].image, image);
	assert_string_equal(rig_name(rig, rig->trace.frames[0]), "[unknown]");
	assert_int_equal(rig->name.cause, OP_CAUSE_NO_BUILD_ID);
}

static void memory_is_level_and_capped(void **state)
{
	const size_t cap = 64 * KIB;
	struct rig *rig =
		rig_start(state, (struct op_tasks_options){ .replay = true, .max_bytes = cap });

	for (uint32_t pid = 1; pid <= 10000; pid++)
		exec(rig, pid, "/crowd");
	expect(rig, 1, 1, "crowd", "/crowd");
	expect(rig, 10000, 10000, "[unknown]", NULL);
	for (uint32_t pid = 1; pid <= 10000; pid++)
		end(rig, pid, pid);
	op_tasks_expire(rig->tasks, UINT64_MAX);
	assert_int_equal(rig->tasks->budget.left, cap);
	exec(rig, 10000, "/late");
	expect(rig, 10000, 10000, "late", "/late");
}

static void kernel_code_is_named_as_of_its_time(void **state)
{
	const struct op_sample sample = { .pid = 10,
		                          .pc = ~UINT64_C(0xff),
		                          .flags = OP_SAMPLE_KERNEL };
	struct op_sideband sideband = { .map = { sample.pc - 8, 16 } };
	static const char *const names[] = { "bpf_prog_old", "bpf_prog_a", "bpf_prog_b" };
	struct op_frame frames[ARRAY_SIZE(names)];
	struct rig *rig = start(state);

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		sideband.name = names[i];
		sideband.kind = OP_SIDEBAND_KSYMBOL;
		/* The first was loaded before the run. */
		if (i)
			rig_sideband(rig, sideband);
		assert_int_equal(rig_sample(rig, sample), 0);
		frames[i] = rig->trace.frames[0];
		op_image_get(frames[i].image);
		sideband.kind = OP_SIDEBAND_KSYMBOL_GONE;
		rig_sideband(rig, sideband);
	}
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		assert_string_equal(rig_name(rig, frames[i]), names[i]);
		assert_string_equal(op_image_path(frames[i].image), "[kernel]");
		op_image_put(frames[i].image);
	}
}

static void kernel_and_user_frames_join_up_to_the_depth(void **state)
{
	const uint64_t kernel = UINT64_C(0xffff800000000000);
	const uint64_t chain[] = { PERF_CONTEXT_KERNEL, kernel,   kernel + 1, kernel + 2,
		                   PERF_CONTEXT_USER,   CODE + 1, CODE + 2 };
	const uint64_t offsets[] = { kernel, kernel + 1, kernel + 2, 2 * PAGE + 1, 2 * PAGE + 2 };
	struct op_sample sample = { .pid = 10,
		                    .pc = kernel,
		                    .flags = OP_SAMPLE_KERNEL,
		                    .capture = { chain, .chain_count = ARRAY_SIZE(chain) } };
	struct rig *rig = NULL;

	for (uint32_t depth = 0; depth <= 6; depth++) {
		const uint32_t kept = MIN(depth + 1, ARRAY_SIZE(offsets));

		rig = rig_start(state, (struct op_tasks_options){
					       .replay = true, .depth = depth, .use_chain = true });
		exec(rig, 10, "/shell");
		map(rig, 10, CODE + PAGE, "[vdso]");
		assert_int_equal(rig_sample(rig, sample), 0);
		assert_int_equal(rig->trace.count, kept + (depth > 0));
		for (uint32_t i = 0; i < kept; i++)
			assert_int_equal(rig->trace.frames[i].offset, offsets[i]);
		if (depth)
			assert_int_equal(rig->trace.frames[kept].role, OP_FRAME_CUT);
	}
	/* In the midst of exec, the user registers are still those of the program before. */
	exec(rig, 10, "/tool");
	assert_int_equal(rig_sample(rig, sample), 0);
	assert_int_equal(rig->trace.count, 3);
	map(rig, 10, CODE + PAGE, "[vdso]");
	assert_int_equal(rig_sample(rig, sample), 0);
	assert_int_equal(rig->trace.count, 6);
	rig_sideband(rig, (struct op_sideband){ .kind = OP_SIDEBAND_EXEC, .pid = 10 });
	map(rig, 10, CODE + PAGE, "[vdso]");
	assert_int_equal(rig_sample(rig, sample), 0);
	assert_int_equal(rig->trace.count, 3);
	/* A stack with no user part is whole only if the task has none. */
	sample.capture.chain_count = 4;
	assert_int_equal(rig_sample(rig, sample), 0);
	assert_int_equal(rig->trace.count, 4);
	assert_int_equal(rig->trace.frames[3].role, OP_FRAME_CUT);
	end(rig, 10, 10);
	assert_int_equal(rig_sample(rig, sample), 0);
	assert_int_equal(rig->trace.count, 3);
	sample.pid = 2;
	assert_int_equal(rig_sample(rig, sample), 0);
	assert_int_equal(rig->trace.count, 3);
}

static void a_cgroup_keeps_the_path_of_its_record(void **state)
{
	struct rig *rig = start(state);

	rig_sideband(rig,
	             (struct op_sideband){ .kind = OP_SIDEBAND_CGROUP, .cgroup = 7, .name = "/a" });
	for (uint64_t id = 8; id < 50000; id++) {
		rig_sideband(rig, (struct op_sideband){
					  .kind = OP_SIDEBAND_CGROUP, .cgroup = id, .name = "/b" });
		assert_string_equal(op_tasks_cgroup(rig->tasks, &(struct op_sample){ .cgroup = 7 }),
		                    "/a");
	}
	assert_null(op_tasks_cgroup(rig->tasks, &(struct op_sample){ .cgroup = 1 }));
	assert_in_range(rig->tasks->cgroups.entries.count, 1, 25000);
}

static void a_frame_has_the_type_of_its_code(void **state)
{
	static const char *const paths[] = { "/bin/app", "//anon" };
	static const enum op_frame_type types[] = { OP_FRAME_TYPE_NATIVE, OP_FRAME_TYPE_JIT };
	struct rig *rig = rig_start(state, (struct op_tasks_options){ .replay = true });

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		const uint64_t start = CODE + i * PAGE;

		map(rig, 7, start, paths[i]);
		assert_int_equal(rig_sample(rig, (struct op_sample){ .pid = 7, .pc = start }), 0);
		assert_int_equal(rig->trace.frames[0].role, OP_FRAME_EXACT);
		assert_int_equal(rig->trace.frames[0].type, types[i]);
	}
	assert_int_equal(rig_sample(rig, (struct op_sample){ .pid = 7,
	                                                     .pc = UINT64_MAX - 8,
	                                                     .flags = OP_SAMPLE_KERNEL }),
	                 0);
	assert_int_equal(rig->trace.frames[0].type, OP_FRAME_TYPE_KERNEL);
}

static void anonymous_code_keeps_only_the_names_of_the_program(void **state)
{
	static const struct {
		uint64_t start;
		enum op_frame_type type;
	} places[] = { { CODE, OP_FRAME_TYPE_NATIVE }, { CODE + PAGE, OP_FRAME_TYPE_JIT } };
	struct rig *rig = rig_start(state, (struct op_tasks_options){ .replay = true });

	exec(rig, 7, "/app");
	/* No record tells that the library has been unloaded. */
	map(rig, 7, CODE + PAGE, "/lib/plugin");
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		map(rig, 7, places[i].start, "//anon");
		assert_int_equal(
			rig_sample(rig, (struct op_sample){ .pid = 7, .pc = places[i].start }), 0);
		assert_int_equal(rig->trace.frames[0].type, places[i].type);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_child_is_its_parent_until_it_calls_exec),
		RIG_TEST(a_thread_has_a_name_of_its_own),
		RIG_TEST(a_process_outlives_its_leader),
		RIG_TEST(a_thread_that_calls_exec_becomes_the_leader),
		RIG_TEST(samples_just_after_an_exit_are_still_known),
		RIG_TEST(a_reused_id_keeps_nothing),
		RIG_TEST(processes_share_the_image_of_one_file),
		RIG_TEST(memory_is_level_and_capped),
		RIG_TEST(kernel_code_is_named_as_of_its_time),
		RIG_TEST(kernel_and_user_frames_join_up_to_the_depth),
		RIG_TEST(a_frame_has_the_type_of_its_code),
		RIG_TEST(anonymous_code_keeps_only_the_names_of_the_program),
		RIG_TEST(a_cgroup_keeps_the_path_of_its_record),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
