/* A sample's one route, from a scripted source through the stages into the results. */
#include "profiler/run/pipeline.h"
#include "profiler/run/rate_limit.h"
#include "tests/unit/tasks/tasks_rig.h"

enum {
	PID = 4100000,
	CLOCK = 0,
	OFF_CPU = 1,
	OTHER = 2,
};

struct run {
	struct op_source source;
	struct op_source_info info;
	uint64_t taken;
	bool fast; /* samples try the fast path */
	uint64_t time;
	struct op_plan plan;
	struct op_machine machine;
	struct op_results results;
	struct op_pipeline *pipeline;
};

static struct run *run_of(struct op_source *source)
{
	return CONTAINER_OF(source, struct run, source);
}

static int source_drain(struct op_source *source, struct op_sink *sink UNUSED,
                        struct op_progress *progress, struct op_error *err UNUSED)
{
	*progress = (struct op_progress){ .horizon = run_of(source)->time };
	return 0;
}

static const struct op_source_info *source_info(struct op_source *source)
{
	return &run_of(source)->info;
}

static uint64_t source_max_taken(struct op_source *source)
{
	return run_of(source)->taken;
}

static void source_reset_taken(struct op_source *source)
{
	run_of(source)->taken = 0;
}

static void source_free(struct op_source *source UNUSED)
{
}

static const struct op_source_ops source_ops = {
	.drain = source_drain,
	.info = source_info,
	.max_taken = source_max_taken,
	.reset_taken = source_reset_taken,
	.free = source_free,
};

static struct run *run_new(const struct rig *rig)
{
	struct run *run = calloc(1, sizeof(*run));

	if (!run || !op_results_open(&run->results, 1))
		abort();
	run->source.ops = &source_ops;
	run->time = NS_PER_SEC;
	run->machine.cpu_end = 1;
	run->plan.machine = &run->machine;
	run->plan.symbolizer = rig->symbolizer;
	run->plan.off_cpu_counter = OP_COUNTERS;
	run->plan.counts[OFF_CPU].kind = OP_COUNT_PERIOD;
	run->plan.tasks.max_bytes = MIB;
	run->plan.tasks.wake_fd = rig->wake_fd;
	run->plan.tasks.replay = true;
	run->results.profile_bytes = MIB;
	for (size_t i = 0; i <= OTHER; i++)
		run->results.current.stats.counters[i].period = 1;
	assert_true(op_results_rotate(&run->results, 0, NULL));
	return run;
}

static void run_open(struct run *run)
{
	assert_int_equal(
		op_pipeline_new(&run->pipeline, &run->plan, &run->results, &run->source, NULL), 0);
}

static void run_free(struct run *run)
{
	op_pipeline_free(run->pipeline);
	op_results_close(&run->results);
	free(run);
}

/* Each record comes 100 ns after the one before. */
static void send_sample(struct run *run, uint8_t counter)
{
	struct op_sink *sink = &run->pipeline->sink;
	const struct op_sample sample = {
		.time = run->time += 100,
		.pc = UINT64_C(0xffffffff81000000),
		.period = 7,
		.pid = PID,
		.tid = PID,
		.flags = OP_SAMPLE_KERNEL,
		.counter = counter,
	};

	sink->received[0]++;
	assert_true(run->fast ? sink->take(sink, &sample)
	                      : op_merge_queue_add_sample(sink->merge_queue, &sample));
}

static void pass(struct run *run)
{
	assert_int_equal(op_pipeline_pass(run->pipeline, UINT64_MAX, false, NULL), 0);
}

static void send_sideband(struct run *run, enum op_sideband_kind kind)
{
	const struct op_sideband sideband = {
		.time = run->time += 100,
		.kind = kind,
		.pid = PID,
		.tid = PID,
		.name = "app",
	};

	assert_true(op_merge_queue_add_sideband(run->pipeline->sink.merge_queue, &sideband));
	pass(run);
}

static void assert_recorded(struct run *run, uint8_t counter, uint64_t samples, uint64_t weight)
{
	const struct op_run_stats *stats = &run->results.current.stats;

	pass(run);
	assert_int_equal(stats->counters[counter].samples, samples);
	assert_int_equal(stats->counters[counter].weight, weight);
	assert_int_equal(stats->received, run->pipeline->sink.received[0]);
}

/* A stage that counts what it sees, and returns `verdict` for it. */
struct probe {
	struct op_stage stage;
	int verdict;
	uint32_t samples;
	uint32_t sidebands;
	bool freed;
};

static int probe_sample(struct op_stage *stage, const struct op_sample *sample UNUSED,
                        bool may_wait UNUSED)
{
	struct probe *probe = CONTAINER_OF(stage, struct probe, stage);

	probe->samples++;
	return probe->verdict;
}

static bool probe_sideband(struct op_stage *stage, const struct op_sideband *sideband UNUSED)
{
	CONTAINER_OF(stage, struct probe, stage)->sidebands++;
	return true;
}

static void probe_free(struct op_stage *stage)
{
	CONTAINER_OF(stage, struct probe, stage)->freed = true;
}

static void probe_append(struct run *run, struct probe *probe, uint32_t counters)
{
	static const struct op_stage_ops ops = {
		.sample = probe_sample,
		.sideband = probe_sideband,
		.free = probe_free,
	};

	*probe = (struct probe){ .stage = { .ops = &ops, .counters = counters } };
	op_stages_append(&run->pipeline->stages, &probe->stage);
}

static void stages_see_the_same_with_and_without_the_fast_path(void **state)
{
	for (int fast = 0; fast <= 1; fast++) {
		struct run *run = run_new(*state);
		struct probe first;
		struct probe second;

		run->fast = fast;
		run_open(run);
		probe_append(run, &first, 1U << CLOCK);
		probe_append(run, &second, 1U << CLOCK | 1U << OTHER);
		/* All but the first two are coalesced, behind the stages. */
		for (int i = 0; i < 5; i++)
			send_sample(run, CLOCK);
		assert_recorded(run, CLOCK, 5, 35);
		first.verdict = -ESRCH;
		send_sample(run, CLOCK);
		send_sample(run, OTHER);
		assert_recorded(run, OTHER, 1, 7);
		assert_int_equal(run->results.current.stats.lost_ring, 0);
		first.verdict = -ENOMEM;
		send_sample(run, CLOCK);
		assert_recorded(run, CLOCK, 5, 35);
		assert_int_equal(run->results.current.stats.lost_ring, 1);
		assert_int_equal(first.samples, 7);
		assert_int_equal(second.samples, 6);
		run_free(run);
		assert_true(first.freed && second.freed);
	}
}

static void nothing_passes_before_the_exec(void **state)
{
	struct run *run = run_new(*state);
	struct probe later;

	run->plan.settings.start_on_exec = true;
	run_open(run);
	probe_append(run, &later, 1U << OTHER);
	send_sample(run, CLOCK);
	send_sideband(run, OP_SIDEBAND_COMM);
	assert_recorded(run, CLOCK, 0, 0);
	assert_int_equal(later.sidebands, 0);
	send_sideband(run, OP_SIDEBAND_EXEC);
	send_sample(run, CLOCK);
	assert_recorded(run, CLOCK, 1, 7);
	assert_int_equal(later.sidebands, 1);
	assert_ptr_equal(run->pipeline->stages.first, &later.stage);
	run_free(run);
}

static void a_held_sample_is_recorded_when_its_wait_ends_even_after_a_rotation(void **state)
{
	struct run *run = run_new(*state);
	uint64_t value = 0;

	run->plan.off_cpu_counter = OFF_CPU;
	run_open(run);
	assert_false(run->pipeline->sink.any_order);
	send_sample(run, OFF_CPU);
	send_sideband(run, OP_SIDEBAND_SWITCH_OUT);
	send_sample(run, CLOCK);
	assert_recorded(run, OFF_CPU, 0, 0);
	op_pipeline_settle(run->pipeline, run->time);
	assert_recorded(run, OFF_CPU, 1, 100);
	assert_true(op_pipeline_rotate(run->pipeline, run->time));
	send_sideband(run, OP_SIDEBAND_SWITCH_IN);
	assert_recorded(run, OFF_CPU, 2, 200);
	assert_recorded(run, CLOCK, 1, 7);
	assert_false(op_stages_value(&run->pipeline->stages, CLOCK, &value));
	assert_true(op_stages_value(&run->pipeline->stages, OFF_CPU, &value));
	assert_int_equal(value, 200);
	run_free(run);
}

static void send_change(struct run *run, struct op_sideband change)
{
	change.time = run->time;
	change.pid = change.tid = PID;
	change.name = "";
	assert_true(op_merge_queue_add_sideband(run->pipeline->sink.merge_queue, &change));
	pass(run);
}

static void send_drawn_wait(struct run *run, uint64_t pc, uint32_t lead_ns, uint64_t rest_ns)
{
	const struct op_sample sample = { .time = run->time += 100,
		                          .pc = pc,
		                          .period = 1,
		                          .pid = PID,
		                          .tid = PID,
		                          .flags = OP_SAMPLE_KERNEL | OP_SAMPLE_SWITCH,
		                          .counter = OFF_CPU };

	run->pipeline->sink.received[0]++;
	assert_true(op_merge_queue_add_sample(run->pipeline->sink.merge_queue, &sample));
	run->time += lead_ns;
	send_change(run,
	            (struct op_sideband){ .kind = OP_SIDEBAND_SWITCH_OUT,
	                                  .draw = { .site = 1, .odds = 4, .lead_ns = lead_ns } });
	run->time += rest_ns;
	send_change(run, (struct op_sideband){ .kind = OP_SIDEBAND_SWITCH_IN });
}

/* Each drawn wait stands for three more, which lost no time to the taking of a stack. */
static void drawn_waits_share_their_site_as_they_waited(void **state)
{
	struct run *run = run_new(*state);
	const uint64_t kernel = UINT64_C(0xffffffff81000000);

	run->plan.off_cpu_counter = OFF_CPU;
	run_open(run);
	send_drawn_wait(run, kernel, 300, 100);
	send_drawn_wait(run, kernel + 1, 300, 700);
	run->time += 10000;
	send_change(run, (struct op_sideband){ .kind = OP_SIDEBAND_SUMMED_WAITS,
	                                       .sum = { .site = 1,
	                                                .until = run->time,
	                                                .blocked_ns = 3 * 400 + 3 * 1000 } });
	op_pipeline_settle(run->pipeline, run->time);
	const struct op_sums sums = op_profile_sums(run->results.current.profiles[OFF_CPU]);

	assert_int_equal(sums.entry_count, 2);
	assert_int_equal(sums.entries[0].weight, 100 + 3 * 400);
	assert_int_equal(sums.entries[1].weight, 700 + 3 * 1000);
	run_free(run);
}

static void any_source_that_cannot_pause_is_held_to_the_rate(void **state)
{
	struct run *run = run_new(*state);
	const struct op_limits limits = { .cgroup = "/app", .max_rate = 1000 };
	struct op_rate_limit limit = { &limits, &run->source, op_now() - 2 * NS_PER_SEC };

	run->taken = 2000;
	assert_int_equal(op_rate_limit_check(&limit, op_now(), NULL), 0);
	assert_int_equal(run->taken, 0);
	run->taken = 10000000;
	assert_int_equal(op_rate_limit_check(&limit, op_now(), NULL), -EDQUOT);
	run->taken = 10000000;
	run->source.flags = OP_SOURCE_CAN_PAUSE;
	assert_int_equal(op_rate_limit_check(&limit, op_now(), NULL), 0);
	run_free(run);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(stages_see_the_same_with_and_without_the_fast_path),
		RIG_TEST(nothing_passes_before_the_exec),
		RIG_TEST(a_held_sample_is_recorded_when_its_wait_ends_even_after_a_rotation),
		RIG_TEST(drawn_waits_share_their_site_as_they_waited),
		RIG_TEST(any_source_that_cannot_pause_is_held_to_the_rate),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
