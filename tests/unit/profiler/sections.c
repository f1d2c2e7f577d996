/* What the recorder does with sections: the stack cache, the event buffer and confinement. */
#include "profiler/run/recorder.h"
#include "tests/unit/base/sections_rig.h"
#include "tests/unit/tasks/tasks_rig.h"

enum {
	PID = 10,
	CODE = 0x400000,
};

struct run {
	struct op_plan plan;
	struct op_results results;
	struct op_recorder recorder;
};

/* `limit` is the cgroup that the instance is confined to, or "". */
static struct run *run_new(void **state, const char *limit)
{
	struct rig *rig = rig_start(state, (struct op_tasks_options){ .replay = true, .depth = 8 });
	struct run *run = calloc(1, sizeof(*run));

	if (!run)
		abort();
	run->results.profile_bytes = MIB;
	run->results.current.stats.counters[0].period = 1;
	run->results.buffer = (struct op_event_buffer){ .capacity = 100, .max_bytes = MIB };
	if (!op_results_open(&run->results, 1) || !op_results_rotate(&run->results, 0, NULL))
		abort();
	memcpy(run->plan.limits.cgroup, limit, strlen(limit) + 1);
	run->plan.tasks.replay = true;
	run->recorder.plan = &run->plan;
	run->recorder.results = &run->results;
	run->recorder.tasks = rig->tasks;
	op_recorder_flush(&run->recorder);
	rig_sideband(rig, (struct op_sideband){ .kind = OP_MMAP,
	                                        .pid = PID,
	                                        .map = { CODE, 0x1000, .executable = true },
	                                        .name = "/no/such/program" });
	return run;
}

static void run_free(struct run *run)
{
	op_results_close(&run->results);
	free(run);
}

/* Records a sample that differs from the others only in its sections. Returns it as buffered. */
static const struct op_buffered_sample *record(struct run *run, struct op_sections *sections)
{
	const struct op_sample sample = {
		.time = 1, .pc = CODE, .period = 1, .pid = PID, .tid = PID, .sections = sections
	};
	const struct op_event_buffer *buffer = &run->results.buffer;
	int result;

	while ((result = op_recorder_add(&run->recorder, &sample, true)) == -EAGAIN)
		poll(NULL, 0, 1);
	assert_int_equal(result, 0);
	op_recorder_flush(&run->recorder);

	const struct op_buffered_sample *last = buffer->first;

	for (uint64_t i = 1; i < buffer->buffered; i++)
		last = op_buffered_sample_next(last);
	return last;
}

static struct op_sections *called_from(struct op_sections *sections, uint64_t offset)
{
	const struct op_unwound_frame frames[] = { { CODE, OP_FRAME_EXACT },
		                                   { CODE + offset, OP_FRAME_RETURN } };

	return with_section(sections, OP_SECTION_UNWOUND, frames, sizeof(frames));
}

static uint64_t caller_of(const struct run *run, const struct op_buffered_sample *buffered)
{
	const struct op_stack stack = op_stack_store_stack(run->results.store, buffered->stack);

	assert_int_equal(stack.count, 2);
	return op_stack_store_frame(run->results.store, stack.frames[1])->offset;
}

static void unwound_frames_are_in_the_key_and_not_in_the_buffer(void **state)
{
	struct run *run = run_new(state, "");

	assert_null(op_buffered_sections(record(run, NULL)));
	for (uint64_t i = 0; i < 6; i++) {
		const struct op_buffered_sample *buffered =
			record(run, called_from(no_sections(), 1 + i % 3));

		assert_int_equal(caller_of(run, buffered), 1 + i % 3);
		assert_int_equal(op_buffered_sample_size(buffered), 56);
	}
	assert_int_equal(run->recorder.cache.count, 4);
	run_free(run);
}

static struct op_sections *of_every_kind(const char *payload)
{
	return with_ibs(called_from(with_section(ACCESS(0xadd), UNKNOWN_SECTION, payload,
	                                         strlen(payload) + 1),
	                            5),
	                (uint64_t[]){ 1, 2, 3 }, 3);
}

static void other_sections_bypass_the_cache_and_are_buffered(void **state)
{
	static const char *const payloads[] = { "one", "a longer one" };
	struct run *run = run_new(state, "");

	record(run, called_from(no_sections(), 5));
	for (size_t i = 0; i < ARRAY_SIZE(payloads); i++) {
		const struct op_buffered_sample *buffered = record(run, of_every_kind(payloads[i]));
		const struct op_sections *sections = op_buffered_sections(buffered);

		assert_int_equal(caller_of(run, buffered), 5);
		assert_string_equal(op_sections_find(sections, UNKNOWN_SECTION).data, payloads[i]);
		assert_access(sections, (struct op_memory_access){ 0xadd });
		assert_int_equal(op_ibs_registers_of(sections).count, 3);
		assert_null(op_sections_find(sections, OP_SECTION_UNWOUND).data);
	}
	assert_int_equal(run->recorder.cache.count, 1);
	run_free(run);
}

static void a_confined_instance_gets_only_the_sections_named(void **state)
{
	struct run *run = run_new(state, "/app");
	const struct op_buffered_sample *buffered = record(run, of_every_kind("secret"));

	assert_null(op_buffered_sections(buffered));
	assert_int_equal(caller_of(run, buffered), 5);
	assert_int_equal(op_profile_sums(run->results.current.profiles[0]).access_count, 0);
	run_free(run);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(unwound_frames_are_in_the_key_and_not_in_the_buffer),
		RIG_TEST(other_sections_bypass_the_cache_and_are_buffered),
		RIG_TEST(a_confined_instance_gets_only_the_sections_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
