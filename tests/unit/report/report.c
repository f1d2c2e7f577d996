/* The reports, on profiles whose right answers can be worked out by hand. */
#define ZLIB_CONST
#include <linux/perf_event.h>
#include <stdio.h>
#include <zlib.h>

#include "base/protobuf.h"
#include "profile/symbolize.h"
#include "report/causes.h"
#include "report/report.h"
#include "report/views/flame_layout.h"
#include "tests/unit/base/sections_rig.h"
#include "tests/unit/report/fake_symbolizer.h"

enum {
	MAIN,
	HOT,
	WARM,
	ODD,
	NAMELESS
};

struct run {
	struct op_image app;
	struct op_image kernel;
	struct op_image jit;
	struct op_stack_store *store;
	struct op_profile *profile;
	struct op_run_stats stats;
	struct op_task_info task_info;
	struct op_stack_trace trace;
	struct op_text text;
};

static int run_new(void **state)
{
	struct run *run = *state = calloc(1, sizeof(*run));

	run->app = (struct op_image){ "/bin/my app",
		                      OP_IMAGE_FILE,
		                      0x1000,
		                      { "main", "hot", "warm(int, int)", "\x01<&\";\033[2J]]>" } };
	run->kernel =
		(struct op_image){ "[kernel]", OP_IMAGE_KERNEL, KERNEL_TEXT, { "read_zero" } };
	run->jit = (struct op_image){ "[anon]", OP_IMAGE_ANON, JIT_CODE, { "JS:f" } };
	run->store = op_stack_store_new(256 * MIB);
	run->profile = op_profile_new(run->store);
	run->task_info = (struct op_task_info){ "app", "app", "/a", &run->app, 42 };
	run->stats = (struct op_run_stats){ OP_RUN_ENDED, .target = "pid 42",
		                            .duration_ns = 2 * NS_PER_SEC, .cpus = 2,
		                            .keeps_buffer = true };
	run->stats.counters[0] =
		(struct op_counter_stats){ "page-faults", .rate = 99, .enabled = true,
		                           .kernel = true, .user = true };
	return 0;
}

static int run_free(void **state)
{
	struct run *run = *state;

	op_profile_free(run->profile);
	op_ref_put(op_stack_store_ref(run->store));
	op_text_free(&run->text);
	free(run);
	return 0;
}

#define APP(function) in_function(&run->app, function)
#define ADD(samples, period, ...) add(run, samples, period, TRACE(&run->trace, __VA_ARGS__))

static void add(struct run *run, uint64_t samples, uint64_t period,
                const struct op_stack_trace *trace)
{
	const uint32_t task_info = op_stack_store_add_task_info(run->store, &run->task_info);
	const uint32_t stack = op_stack_store_add_stack(run->store, trace);

	run->stats.counters[0].samples += samples;
	run->stats.counters[0].weight += samples * period;
	while (samples--)
		op_profile_add(run->profile,
		               &(struct op_profile_entry){ task_info, stack, 1, period });
}

static const char *render(struct run *run, enum op_report report)
{
	const struct op_report_input input = { .stats = &run->stats, .profiles = { run->profile } };

	run->text.size = 0;
	assert_int_equal(op_report_render(report, &input, &run->text, NULL), 0);
	return op_text_string(&run->text);
}

/* The profile.proto in `pprof`, with its NULs made blanks so that it can be searched. */
static const char *render_proto(struct run *run)
{
	static char plain[64 * 1024];

	render(run, OP_REPORT_PPROF);
	z_stream stream = { .next_in = (const uint8_t *)run->text.data,
		            .avail_in = (uInt)run->text.size,
		            .next_out = (uint8_t *)plain,
		            .avail_out = sizeof(plain) - 1 };

	assert_int_equal(inflateInit2(&stream, 31), Z_OK);
	assert_int_equal(inflate(&stream, Z_FINISH), Z_STREAM_END);
	inflateEnd(&stream);
	for (size_t i = 0; i < stream.total_out; i++)
		if (!plain[i])
			plain[i] = ' ';
	plain[stream.total_out] = '\0';
	return plain;
}

static void assert_says(struct run *run, enum op_report report, const char *part)
{
	const char *text = report == OP_REPORT_PPROF ? render_proto(run) : render(run, report);

	assert_contains(text, part);
}

static void assert_all_say(struct run *run, const char *part)
{
	for (enum op_report report = 0; report <= OP_REPORT_SUMMARY; report++)
		assert_says(run, report, part);
}

static void top_weighs_by_period_and_counts_recursion_once(void **state)
{
	struct run *run = *state;

	ADD(1, 60, APP(HOT), APP(WARM), APP(WARM), APP(MAIN));
	ADD(3, 10, APP(WARM), APP(MAIN));
	ADD(10, 1, in_function(&run->kernel, 0), APP(MAIN));
	assert_string_equal(render(run, OP_REPORT_TOP),
	                    "# page-faults at 99hz: 14 samples (100 events) in 2.000 s, on pid 42\n"
	                    "# self%  total%  samples  image      symbol\n"
	                    " 60.00%  60.00%        1  my\\x20app  hot\n"
	                    " 30.00%  90.00%        3  my\\x20app  warm(int, int)\n"
	                    " 10.00%  10.00%       10  [kernel]   read_zero\n"
	                    "  0.00% 100.00%        0  my\\x20app  main\n");
	assert_says(run, OP_REPORT_IMAGES, " 90.00% 100.00%        4  /bin/my app\n");
	assert_says(run, OP_REPORT_LINES,
	            " 60.00%  60.00%        1  my\\x20app  my\\x20src/a.c:272  hot\n");
	assert_says(run, OP_REPORT_LINES, "# No lines: 10.00% of the profile");
}

static void processes_and_cgroups_sum_their_threads(void **state)
{
	struct run *run = *state;

	ADD(2, 1, APP(HOT));
	run->task_info.comm = "worker";
	ADD(3, 1, APP(HOT));
	run->task_info = (struct op_task_info){ "x", "x", "/a/b/c", .pid = 7 };
	ADD(4, 1, APP(HOT));
	run->task_info = (struct op_task_info){ "x", "x", "/ab", .pid = 8 };
	ADD(1, 1, APP(HOT));
	assert_says(run, OP_REPORT_PROCESSES,
	            " 50.00%  50.00%        5   42  app   -\n"
	            " 40.00%  40.00%        4    7  x     -\n");
	assert_says(run, OP_REPORT_CGROUPS,
	            " 50.00%  90.00%        5  /a\n"
	            " 40.00%  40.00%        4  /a/b/c\n"
	            " 10.00%  10.00%        1  /ab\n");
}

static void folded_gives_samples_shares_or_microseconds(void **state)
{
	struct run *run = *state;

	ADD(6, 500, APP(HOT), APP(MAIN));
	ADD(3, 500, (struct op_frame){ &run->app, APP(HOT).offset + 1 }, APP(MAIN));
	ADD(1, 500, APP(MAIN));
	assert_string_equal(render(run, OP_REPORT_FOLDED), "app;main 1\napp;main;hot 9\n");
	ADD(90, 500, APP(MAIN));
	ADD(100, 1500, APP(WARM));
	assert_string_equal(render(run, OP_REPORT_FOLDED),
	                    "app;main 46\napp;main;hot 4\napp;warm(int, int) 150\n");
	run->stats.counters[0].unit = OP_UNIT_OFF_CPU_NS;
	assert_says(run, OP_REPORT_FOLDED, "warm(int, int) 150\n");
	ADD(1, 7000, APP(WARM));
	assert_says(run, OP_REPORT_FOLDED, "warm(int, int) 157\n");
}

static void names_stay_text(void **state)
{
	struct run *run = *state;

	run->app.path = "/bin/my app\xe3\x80\x80";
	run->task_info = (struct op_task_info){ "#a;b\n\xe2\x82", "", "/\033]0;x\a", .pid = 1 };
	ADD(1, 1, APP(ODD));
	assert_string_equal(render(run, OP_REPORT_FOLDED),
	                    "\\x23a\\x3bb\\n\\xe2\\x82;\\x01<&\"\\x3b\\x1b[2J]]> 1\n");
	assert_says(run, OP_REPORT_TOP, "  my\\x20app\\xe3\\x80\\x80  \\x01<&\";\\x1b[2J]]>\n");
	assert_says(run, OP_REPORT_PROCESSES, "  1  \\x00  -\n");
	assert_says(run, OP_REPORT_CGROUPS, "  /\\x1b]0;x\\x07\n");
	assert_says(run, OP_REPORT_FLAMEGRAPH, "<title>\\x01&lt;&amp;\";\\x1b[2J]]&gt; in my app");
	assert_says(run, OP_REPORT_PPROF, "#a;b\\n\\xe2\\x82");
	strcpy(run->stats.counters[0].event, "uprobe:/a\"b\n:f");
	assert_says(run, OP_REPORT_METRICS, "event=\"uprobe:/a\\\"b\\\\n:f\"");
}

static void an_empty_report_says_why(void **state)
{
	struct run *run = *state;
	struct op_counter_stats *counter = &run->stats.counters[0];

	assert_all_say(run, "Empty: the event never happened");
	counter->value = 3;
	assert_all_say(run, "Empty: the targets did too little");
	counter->enabled_ns = 1;
	assert_all_say(run, "Not counted: the event never got a hardware counter");
	assert_says(run, OP_REPORT_SUMMARY, "<not counted>");
	assert_null(strstr(render(run, OP_REPORT_METRICS), "oprofilefs_events_total"));
	counter->rate = 0;
	assert_says(run, OP_REPORT_TOP, "only counts; write auto to 0/count");
	run->stats.state = OP_RUN_NONE;
	assert_all_say(run, "here has been no run");
	assert_string_equal(
		render(run, OP_REPORT_FOLDED),
		"# [Empty: there has been no run, write 1 to 0/enabled, then 1 to enable.] 0\n");
}

static void every_report_says_what_it_misses(void **state)
{
	struct run *run = *state;
	struct op_counter_stats *counter = &run->stats.counters[0];

	ADD(60, 1, APP(HOT), { .role = OP_FRAME_CUT, .cause = OP_CAUSE_NO_RULES });
	ADD(15, 1, APP(NAMELESS));
	run->stats.depth = 1;
	run->stats.lost_ring = 25;
	counter->throttled = 2;
	counter->throttled_ns = 100;
	counter->enabled_ns = 1000;
	counter->running_ns = 500;
	counter->kernel = false;
	counter->unit = OP_UNIT_CPU_NS;
	counter->weight_due = 375;
	assert_all_say(run, "Lost: 25.00% of the samples (25)");
	assert_all_say(run, "paused sampling 2 times, for 10.00% of the time");
	assert_all_say(run, "had a hardware counter for 50.00% of the time");
	assert_all_say(run, "Left out: kernel mode, so the profile covers 20% of the CPU time");
	for (size_t i = 0; i < 4; i++) {
		const enum op_report report =
			(enum op_report[]){ OP_REPORT_TOP, OP_REPORT_FLAMEGRAPH, OP_REPORT_PPROF,
			                    OP_REPORT_SUMMARY }[i];

		assert_says(run, report,
		            "Cut: 80.00% of the profile, in /bin/my app: the code has no unwind");
		assert_says(run, report,
		            "Unnamed: 20.00% of the profile, in /bin/my app: the file is stripped; "
		            "install");
	}
}

#define UNKNOWN(why)                                                                               \
	{                                                                                          \
		.role = OP_FRAME_UNKNOWN, .cause = OP_CAUSE_##why                                  \
	}
#define CUT(why)                                                                                   \
	{                                                                                          \
		.role = OP_FRAME_CUT, .cause = OP_CAUSE_##why                                      \
	}

static void an_unknown_caller_is_noted_once_with_its_cause(void **state)
{
	struct run *run = *state;

	ADD(30, 1, APP(HOT), APP(NAMELESS), APP(MAIN));
	ADD(20, 1, APP(HOT), UNKNOWN(UNMAPPED), CUT(BAD_CALLER));
	ADD(10, 1, APP(HOT), UNKNOWN(JIT_EXITED), APP(WARM), CUT(JIT_EXITED));
	assert_null(strstr(render(run, OP_REPORT_TOP), "Unknown caller"));
	ADD(25, 1, APP(HOT), UNKNOWN(JIT_UNPROVEN), UNKNOWN(JIT_UNPROVEN), APP(MAIN));
	ADD(15, 1, APP(HOT), UNKNOWN(INTERPRETER_NAME), APP(WARM), CUT(DEPTH));
	assert_says(run, OP_REPORT_TOP,
	            "Unknown caller: 25.00% of the profile: the runtime may have replaced");
	assert_says(run, OP_REPORT_TOP,
	            "Unknown caller: 15.00% of the profile: the function's name was not");
}

static void every_cause_has_a_sentence_of_its_own(void **state)
{
	const struct run *run = *state;
	AUTO_TEXT struct op_text all = { 0 };

	for (enum op_cause cause = 0; cause < OP_CAUSES; cause++) {
		AUTO_TEXT struct op_text one = { 0 };

		op_format_cause(&one, cause, &run->stats);
		op_text_char(&one, '\n');
		assert_true(one.size > 10);
		assert_null(strstr(op_text_string(&all), op_text_string(&one)));
		op_text_add(&all, op_text_string(&one));
	}
}

static void memory_sums_by_variable_and_level(void **state)
{
	struct run *run = *state;
	const struct op_frame variable = { &run->app, APP(HOT).offset, OP_FRAME_DATA };
	struct op_sample sample = { .period = 1 };
	const uint64_t load = PERF_MEM_S(OP, LOAD) | PERF_MEM_S(LVL, HIT);

	ADD(4, 1, APP(MAIN));
	assert_says(run, OP_REPORT_MEMORY, "# Empty: these samples have no data addresses");
	sample.sections = ACCESS(0, 4, load | PERF_MEM_S(LVL, L1), true);
	op_profile_add_access(run->profile, &variable, &sample);
	sample.sections = ACCESS(0, 7, load | PERF_MEM_S(LVL, L1) | PERF_MEM_S(TLB, HIT), true);
	op_profile_add_access(run->profile, &variable, &sample);
	sample.sections = ACCESS(0, 90, load | PERF_MEM_S(LVL, L3), true);
	op_profile_add_access(run->profile, &variable, &sample);
	op_profile_add_access(run->profile, &(struct op_frame){ &run->jit, 5, OP_FRAME_DATA },
	                      &sample);
	assert_says(run, OP_REPORT_MEMORY,
	            " 50.00%  75.00%        2      5.5  load,L1-hit  my\\x20app  hot\n"
	            " 25.00%  75.00%        1     90.0  load,L3-hit  my\\x20app  hot\n"
	            " 25.00%  25.00%        1     90.0  load,L3-hit  [anon]     [unknown]\n");
}

static void summary_derives_figures(void **state)
{
	struct run *run = *state;
	const struct op_counter_stats counted[] = {
		{ "task-clock", .type = PERF_TYPE_SOFTWARE, .unit = OP_UNIT_CPU_NS,
		  .value = NS_PER_SEC },
		{ "cpu-cycles", PERF_COUNT_HW_CPU_CYCLES, .value = 3000000000 },
		{ "instructions", PERF_COUNT_HW_INSTRUCTIONS, .value = 4500000000 },
		{ "stalled-cycles-frontend", 0x180010e, .type = PERF_TYPE_RAW, .value = 300000000 },
		{ "branch-misses", PERF_COUNT_HW_BRANCH_MISSES, .value = 2500, .enabled_ns = 4,
		  .running_ns = 1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(counted); i++) {
		run->stats.counters[i] = counted[i];
		run->stats.counters[i].enabled = run->stats.counters[i].kernel =
			run->stats.counters[i].user = true;
	}
	assert_says(run, OP_REPORT_SUMMARY,
	            "1000.00 ms  task-clock                # 0.500 CPUs utilized\n");
	assert_says(run, OP_REPORT_SUMMARY, "# 3.000 GHz\n");
	assert_says(run, OP_REPORT_SUMMARY, "# 1.50 instructions per cycle\n");
	assert_says(run, OP_REPORT_SUMMARY, "# 10.00% of cycles idle in the front end\n");
	assert_says(run, OP_REPORT_SUMMARY, "# 2.500 K per CPU second  (ran 25.00% of the time)\n");
	run->stats.counters[2].kernel = false;
	assert_null(strstr(render(run, OP_REPORT_SUMMARY), "per cycle"));
}

static bool proto_has_address(struct run *run, uint64_t address)
{
	AUTO_TEXT struct op_text varint = { 0 };

	op_protobuf_varint(&varint, address);
	return strstr(render_proto(run), op_text_string(&varint)) != NULL;
}

static void pprof_hides_addresses_when_asked(void **state)
{
	struct run *run = *state;

	ADD(1, 1, in_function(&run->kernel, 0));
	ADD(1, 1, in_function(&run->jit, 0));
	for (int hidden = 0; hidden < 2; hidden++) {
		run->stats.hide_addresses = hidden;
		assert_int_equal(proto_has_address(run, KERNEL_TEXT + 16), !hidden);
		assert_int_equal(proto_has_address(run, JIT_CODE + 16), !hidden);
		assert_says(run, OP_REPORT_PPROF, "read_zero");
	}
}

/* Children never outweigh their parent, and the roots hold everything. */
static void assert_sound(const struct op_flames *flames, uint64_t weight)
{
	uint64_t room[OP_MAX_DEPTH + 5] = { weight };
	uint32_t deepest = 0;

	for (size_t i = 0; i < flames->boxes.count; i++) {
		const struct op_flame *box = &flames->boxes.items[i];

		assert_true(box->depth <= deepest && box->weight <= room[box->depth]);
		room[box->depth] -= box->weight;
		room[box->depth + 1] = box->weight;
		deepest = box->depth + (box->key != OP_FLAME_NARROW);
	}
	assert_int_equal(room[0], 0);
}

static void flames_keep_their_weight_past_the_cap(void **state)
{
	struct run *run = *state;
	const struct op_symbolize_request request = { .stats = &run->stats,
		                                      .profile = run->profile,
		                                      .detail = OP_SYMBOLIZED_NAMES };
	AUTO_SYMBOLIZED struct op_symbolized_profile profile = { 0 };
	AUTO_FLAMES struct op_flames flames = { 0 };
	uint64_t seed = 1;

	run->trace.count = ARRAY_SIZE(run->trace.frames);
	for (uint32_t i = 0; i < 1200; i++) {
		for (uint32_t at = 0; at < run->trace.count; at++)
			run->trace.frames[at] = APP(random_below(&seed, 4));
		add(run, 1, 1 + random_below(&seed, 1000), &run->trace);
	}
	assert_true(op_profile_symbolize(&profile, &request));
	assert_true(op_flames_make(&flames, &profile));
	assert_true(flames.min > 0 && flames.boxes.count <= OP_FLAMES_MAX);
	assert_sound(&flames, profile.total.weight);
	op_flames_prune(&flames, 1, 100);
	assert_in_range(flames.boxes.count, 2, 100);
	assert_sound(&flames, profile.total.weight);
}

static void a_report_past_its_limit_is_an_error(void **state)
{
	struct run *run = *state;
	const struct op_report_input input = { .stats = &run->stats, .profiles = { run->profile } };
	struct op_error err;

	ADD(1, 1, APP(WARM));
	for (enum op_report report = 0; report <= OP_REPORT_METRICS; report++) {
		AUTO_TEXT struct op_text text = { .limit = 10 };

		assert_true(op_report_render(report, &input, &text, &err) < 0);
		assert_contains(err.text, "limit of 10 bytes");
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, run_new, run_free)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(top_weighs_by_period_and_counts_recursion_once),
		TEST(processes_and_cgroups_sum_their_threads),
		TEST(folded_gives_samples_shares_or_microseconds),
		TEST(names_stay_text),
		TEST(an_empty_report_says_why),
		TEST(every_report_says_what_it_misses),
		TEST(an_unknown_caller_is_noted_once_with_its_cause),
		TEST(every_cause_has_a_sentence_of_its_own),
		TEST(memory_sums_by_variable_and_level),
		TEST(summary_derives_figures),
		TEST(pprof_hides_addresses_when_asked),
		TEST(flames_keep_their_weight_past_the_cap),
		TEST(a_report_past_its_limit_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
