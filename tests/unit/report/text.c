/* The text format of `buffer`. */
#include <linux/perf_event.h>
#include <stdio.h>

#include "report/sample_fields.h"
#include "tests/unit/base/sections_rig.h"
#include "tests/unit/report/encoder_rig.h"

static void text_has_a_header_samples_and_notices(void **state)
{
	struct stream *stream = *state;
	const struct op_buffered_sample buffered = {
		.time = 12000000345, .pc = 0x4010, .period = 77, .pid = 42, .tid = 43, .cpu = 1
	};

	stream->encoder = op_text_encoder_new(NULL, &stream->stats);
	stream->encoder->ops->begin(stream->encoder, &stream->out);
	stream->encoder->ops->lost(stream->encoder, 120, &stream->out);
	assert_string_equal(op_text_string(&stream->out),
	                    "# oprofilefs text 1\n"
	                    "# counter 3: event=cpu-clock count=999hz kernel=0 user=1\n"
	                    "# time\tcpu\tcounter\tpid\ttid\tmode\tpc\tcomm\timage\tsymbol\n"
	                    "# lost 120\n");
	TRACE(&stream->trace, in_function(&stream->files[0], 1));
	assert_string_equal(encode(stream, buffered, NULL),
	                    "12.000000345\t1\t3\t42\t43\tuser\t0x4010\ta\\nb\t/bin/a\\tb\tx;y\n");
	rotate(stream);
	stream->task_info.comm = "c";
	TRACE(&stream->trace, in_function(&stream->kernel, 0), in_function(&stream->files[0], 1),
	      { .role = OP_FRAME_CUT });
	assert_string_equal(
		encode(stream,
	               (struct op_buffered_sample){ .period = 77,
	                                            .flags = OP_SAMPLE_KERNEL | OP_SAMPLE_PERIOD |
	                                                     OP_SAMPLE_PRECISE },
	               ACCESS(0xabc, 31)),
		"0.000000000\t0\t3\t0\t0\tkernel\t0x0\tc\t[kernel]\tin_text\tperiod=77\taddr=0xabc"
		"\tweight=31\texact=0\tstack=[cut];x\\x3by;in_text\n");
}

static void text_numbers_are_those_of_printf(void **state)
{
	struct stream *stream = *state;
	uint64_t seed = 1;
	char wanted[256];

	stream->encoder = op_text_encoder_new(NULL, &stream->stats);
	stream->task_info.comm = "c";
	TRACE(&stream->trace, { .role = OP_FRAME_UNKNOWN });
	for (uint64_t i = 0; i < 20000; i++) {
		const struct op_buffered_sample buffered = {
			/* Every value of each group of four digits, and then any time. */
			.time = i < 10000 ? i * 100010001 : random_wide(&seed),
			.pc = random_wide(&seed),
			.period = random_wide(&seed),
			.pid = (uint32_t)random_wide(&seed),
			.flags = OP_SAMPLE_PERIOD,
		};

		snprintf(wanted, sizeof(wanted),
		         "%ju.%09ju\t0\t3\t%u\t0\tuser\t0x%jx\tc\t[unknown]\t[unknown]\tperiod=%"
		         "ju\n",
		         buffered.time / NS_PER_SEC, buffered.time % NS_PER_SEC, buffered.pid,
		         buffered.pc, buffered.period);
		assert_string_equal(encode(stream, buffered, NULL), wanted);
	}
}

static void text_lines_repeat_only_when_all_fields_do(void **state)
{
	struct stream *stream = *state;
	uint64_t seed = 1;
	char wanted[256];

	stream->encoder = op_text_encoder_new(NULL, &stream->stats);
	for (uint32_t i = 0; i < 20000; i++) {
		const uint32_t bits = random_below(&seed, 256);
		const struct op_buffered_sample buffered = {
			.time = i,
			.pc = bits & 1,
			.period = bits & 2,
			.pid = bits & 4,
			.tid = bits & 8,
			.cpu = bits & 16,
			.flags = OP_SAMPLE_PERIOD | (bits & 32 ? OP_SAMPLE_KERNEL : 0)
		};

		if (i % 5000 == 4999)
			rotate(stream);
		stream->task_info.comm = bits & 64 ? "c" : "d";
		TRACE(&stream->trace, in_function(&stream->kernel, bits >> 7));
		snprintf(wanted, sizeof(wanted),
		         "0.%09u\t%u\t3\t%u\t%u\t%s\t0x%u\t%s\t[kernel]\t%s\tperiod=%u\n", i,
		         bits & 16, bits & 4, bits & 8, bits & 32 ? "kernel" : "user", bits & 1,
		         stream->task_info.comm, stream->kernel.names[bits >> 7], bits & 2);
		assert_string_equal(encode(stream, buffered, NULL), wanted);
	}
}

static void text_shows_the_real_function_of_inlined_code(void **state)
{
	static const struct op_location inlined[] = { { "inner" }, { "middle" }, { 0 } };
	struct stream *stream = *state;

	stream->encoder = op_text_encoder_new(NULL, &stream->stats);
	stream->files[0].inlined[0] = stream->files[0].inlined[1] = inlined;
	TRACE(&stream->trace, in_function(&stream->files[0], 1), in_function(&stream->files[0], 0));
	assert_contains(encode(stream, (struct op_buffered_sample){ 0 }, NULL),
	                "\tx;y\tstack=main;x\\x3by\n");
}

static bool knows_trace(struct stream *stream)
{
	const struct op_buffered_sample buffered = {
		.task_info = op_stack_store_add_task_info(stream->store, &stream->task_info),
		.stack = op_stack_store_add_stack(stream->store, &stream->trace),
	};
	const struct op_span span = { &buffered, &buffered + 1, op_stack_store_ref(stream->store) };

	return stream->encoder->ops->knows(stream->encoder, &span, &buffered);
}

static void text_is_known_only_once_its_names_are_final(void **state)
{
	struct stream *stream = *state;

	stream->encoder = op_text_encoder_new(NULL, &stream->stats);
	TRACE(&stream->trace, in_function(&stream->files[0], 0));
	assert_false(knows_trace(stream));
	encode(stream, (struct op_buffered_sample){ 0 }, NULL);
	assert_true(knows_trace(stream));
	stream->task_info.comm = "another";
	assert_false(knows_trace(stream));

	TRACE(&stream->trace, in_function(&stream->files[0], 0), in_function(&stream->files[1], 0));
	assert_contains(encode(stream, (struct op_buffered_sample){ 0 }, NULL),
	                "stack=[unknown];main");
	assert_false(knows_trace(stream));
	/* An unknown name is asked for again after a second. */
	stream->files[1].names[0] = "late";
	usleep(1001000);
	assert_contains(encode(stream, (struct op_buffered_sample){ 0 }, NULL), "stack=late;main");
	assert_true(knows_trace(stream));
	rotate(stream);
	assert_false(knows_trace(stream));
}

static void data_sources_read_as_words(void **state UNUSED)
{
	const uint64_t nothing = PERF_MEM_S(SNOOP, NA) | PERF_MEM_S(LOCK, NA) | PERF_MEM_S(TLB, NA);
	const uint64_t store = PERF_MEM_S(OP, STORE) | PERF_MEM_S(LVL, L1) | nothing;
	const uint64_t hit = PERF_MEM_S(OP, LOAD) | PERF_MEM_S(LVL, HIT);
	const struct {
		uint64_t value;
		const char *words;
	} cases[] = {
		{ 0, "unknown" },
		{ PERF_MEM_S(OP, NA) | PERF_MEM_S(LVL, NA) | PERF_MEM_S(LVLNUM, NA) | nothing,
		  "unknown" },
		{ store | PERF_MEM_S(LVL, HIT), "store,L1-hit" },
		{ store | PERF_MEM_S(LVL, MISS), "store,L1-miss" },
		{ 0x268100142, "load,L1-hit,snoop-none,tlb-L1/L2-hit" },
		{ hit | PERF_MEM_S(LVL, L2) | PERF_MEM_S(LVL, L3), "load,L2/L3-hit" },
		{ hit | PERF_MEM_S(LVL, REM_CCE1) | PERF_MEM_S(LVLNUM, L3) |
		          PERF_MEM_S(REMOTE, REMOTE) | PERF_MEM_S(SNOOP, HITM) |
		          PERF_MEM_S(LOCK, LOCKED),
		  "load,remote-L3-hit,snoop-hitm,locked" },
		{ hit | PERF_MEM_S(LVL, LOC_RAM) | PERF_MEM_S(TLB, MISS) | PERF_MEM_S(TLB, L2),
		  "load,RAM-hit,tlb-L2-miss" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_TEXT struct op_text text = { 0 };

		op_format_data_src(&text, cases[i].value);
		assert_string_equal(op_text_string(&text), cases[i].words);
	}
}

static void ibs_registers_are_decoded(void **state UNUSED)
{
	const uint64_t fetch[] = { 0x401000, 0x1c002500000000, 0x5000 };
	const uint64_t op[] = { 0x401000, 0x3800090002, 0, 0x7b00020081, 0x7000, 0, 0x402000 };
	AUTO_TEXT struct op_text text = { 0 };

	op_format_sections(&text, OP_COUNTER_IBS_FETCH, with_ibs(no_sections(), fetch, 3));
	assert_string_equal(op_text_string(&text),
	                    "\tibs=completed,icache-miss,phys-valid\tibs_fetch_latency=37"
	                    "\tibs_fetch_linear=0x401000\tibs_fetch_ctl=0x1c002500000000"
	                    "\tibs_fetch_phys=0x5000");
	text.size = 0;
	op_format_sections(&text, OP_COUNTER_IBS_OP, with_ibs(no_sections(), op, 7));
	assert_string_equal(
		op_text_string(&text),
		"\tibs=taken,mispredicted,branch,load,dcache-miss,linear-valid"
		"\tibs_tag_to_retire=9\tibs_completion_to_retire=2\tibs_miss_latency=123"
		"\tibs_op_rip=0x401000\tibs_op_data=0x3800090002\tibs_op_data2=0x0"
		"\tibs_op_data3=0x7b00020081\tibs_dc_linear=0x7000\tibs_dc_phys=0x0"
		"\tibs_branch_target=0x402000");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(text_has_a_header_samples_and_notices),
		TEST(text_numbers_are_those_of_printf),
		TEST(text_lines_repeat_only_when_all_fields_do),
		TEST(text_shows_the_real_function_of_inlined_code),
		TEST(text_is_known_only_once_its_names_are_final),
		cmocka_unit_test(data_sources_read_as_words),
		cmocka_unit_test(ibs_registers_are_decoded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
