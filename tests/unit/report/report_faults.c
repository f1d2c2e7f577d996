/* Each allocation of report/ fails in turn. The result is the right one or an error, never less. */
#include "report/report.h"
#include "report/stream/encoder.h"
#include "tests/unit/failing_memory.h"
#include "tests/unit/report/fake_symbolizer.h"

enum {
	SAMPLES = 80,
	TEXT_STREAM = OP_REPORT_METRICS + 1,
	PERF_STREAM,
};

struct run {
	struct op_image app;
	struct op_image kernel;
	struct op_stack_store *store;
	struct op_profile *profile;
	uint64_t events[SAMPLES * sizeof(struct op_buffered_sample) / sizeof(uint64_t)];
};

static const struct op_run_stats stats = {
	OP_RUN_ENDED,
	.depth = 8,
	.lost_ring = 1,
	.counters = { { "cycles", .rate = 99, .enabled = true, .user = true } },
};

/* False if there was no memory to start with. */
static bool record(struct run *run)
{
	struct op_stack_trace trace = { .mapping_count = 1 };
	uint64_t seed = 1;

	run->app = (struct op_image){ "/bin/app", .names = { "main", "a;b", "c" } };
	run->kernel = (struct op_image){ "[kernel]", OP_IMAGE_KERNEL, KERNEL_TEXT, { "k", "m" } };
	run->store = op_stack_store_new(MIB);
	run->profile = run->store ? op_profile_new(run->store) : NULL;
	for (uint32_t i = 0; run->profile && i < SAMPLES; i++) {
		struct op_buffered_sample *buffered = (struct op_buffered_sample *)run->events + i;
		const struct op_task_info task_info = { "t", "p", "/a/b", &run->app, i % 20 };

		trace.mappings[0] =
			(struct op_mapping){ &run->app, 0x1000, 0x2000 + i % 3 * 0x1000 };
		TRACE(&trace, in_function(&run->kernel, i % 2),
		      { &run->app, 1 + random_below(&seed, 999) }, { .role = OP_FRAME_CUT });
		*buffered = (struct op_buffered_sample){
			.pid = task_info.pid,
			.tid = i,
			.task_info = op_stack_store_add_task_info(run->store, &task_info),
			.stack = op_stack_store_add_stack(run->store, &trace),
			.mapping_set = op_stack_store_add_mapping_set(run->store, &trace)
		};
		op_profile_add(run->profile, &(struct op_profile_entry){ buffered->task_info,
		                                                         buffered->stack, 1, 1 });
		op_profile_add_access(run->profile,
		                      &(struct op_frame){ &run->app, i, OP_FRAME_DATA },
		                      &(struct op_sample){ .period = 1 });
	}
	return run->profile;
}

static void finish(struct run *run)
{
	op_profile_free(run->profile);
	if (run->store)
		op_ref_put(op_stack_store_ref(run->store));
	assert_int_equal(run->app.owners + run->kernel.owners, 0);
}

static bool encode(struct run *run, struct op_encoder *encoder, struct op_text *text)
{
	const struct op_buffered_sample *events = (const struct op_buffered_sample *)run->events;
	const struct op_span span = { events, events + SAMPLES, op_stack_store_ref(run->store) };

	if (!encoder)
		return false;
	encoder->ops->begin(encoder, text);
	const bool prepared = encoder->ops->prepare(encoder, &span) == 0;

	for (size_t i = 0; prepared && i < SAMPLES; i++)
		encoder->ops->buffered(encoder, &events[i], text);
	encoder->ops->free(encoder);
	return prepared && !text->failed;
}

static bool produce(struct run *run, int output, struct op_text *text)
{
	if (output == TEXT_STREAM)
		return encode(run, op_text_encoder_new(NULL, &stats), text);
	if (output == PERF_STREAM)
		return encode(run, op_perf_encoder_new(NULL, &stats), text);
	struct op_profile *copy = op_profile_blank(1);
	const struct op_report_input input = { .stats = &stats, .profiles = { copy } };
	const bool done = copy && op_profile_copy(copy, run->profile) &&
	                  op_report_render((enum op_report)output, &input, text, NULL) == 0;

	op_profile_free(copy);
	return done;
}

static void adding_loses_no_sample(void **state UNUSED)
{
	long attempt = 0;

	do {
		struct run run = { 0 };
		uint64_t samples = 0;

		until_failure = attempt++;
		const bool started = record(&run);
		const struct op_sums sums = op_profile_sums(run.profile);

		for (size_t i = 0; i < sums.entry_count; i++)
			samples += sums.entries[i].samples;
		for (size_t i = 0; i < sums.access_count; i++)
			samples += sums.accesses[i].samples;
		assert_int_equal(samples, started ? 2 * SAMPLES : 0);
		finish(&run);
	} while (until_failure < 0);
	until_failure = -1;
	assert_true(attempt > 20);
}

static void outputs_are_whole_or_refused(void **state UNUSED)
{
	struct run run = { 0 };

	assert_true(record(&run));
	for (int output = 0; output <= PERF_STREAM; output++) {
		AUTO_TEXT struct op_text wanted = { 0 };
		long attempt = 0;

		assert_true(produce(&run, output, &wanted));
		do {
			AUTO_TEXT struct op_text text = { 0 };

			until_failure = attempt++;
			if (!produce(&run, output, &text))
				continue;
			assert_int_equal(text.size, wanted.size);
			assert_memory_equal(text.data, wanted.data, text.size);
		} while (until_failure < 0);
		until_failure = -1;
		assert_true(attempt > 5);
	}
	finish(&run);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(adding_loses_no_sample),
		cmocka_unit_test(outputs_are_whole_or_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
