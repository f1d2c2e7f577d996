/* The text and perf formats of `buffer`. */
#include <stdio.h>

#include "base/vector.h"
#include "pmu/record.h"
#include "report/catalog.h"
#include "report/encoder.h"
#include "report/fields.h"
#include "tests/unit/fake_symbols.h"

struct stream {
	struct op_image files[3];
	struct op_image kernel;
	struct op_image jit;
	struct op_catalog *catalog;
	struct op_encoder *encoder;
	struct op_facts facts;
	struct op_context context;
	struct op_trace trace;
	struct op_text out;
};

static int stream_new(void **state)
{
	struct stream *stream = *state = calloc(1, sizeof(*stream));

	stream->files[0] = (struct op_image){ "/bin/a\tb", .names = { "main", "x;y" } };
	stream->files[1] = (struct op_image){ "/lib/one", .build_id = { 2, { 1, 2 } } };
	stream->files[2] = (struct op_image){ "/lib/two" };
	stream->kernel = (struct op_image){
		"[kernel]", OP_IMAGE_KERNEL, KERNEL_TEXT, { "in_text", "in_module" }
	};
	stream->jit = (struct op_image){ "[anon]", OP_IMAGE_ANON, JIT_CODE };
	stream->catalog = op_catalog_new(64 * MIB);
	stream->context = (struct op_context){ "a\nb", "app", .pid = 42 };
	stream->facts.slots[3] =
		(struct op_slot_facts){ "cpu-clock", .rate = 999, .enabled = true, .user = true };
	return 0;
}

static int stream_free(void **state)
{
	struct stream *stream = *state;

	if (stream->encoder)
		stream->encoder->ops->free(stream->encoder);
	op_ref_put(op_catalog_ref(stream->catalog));
	assert_int_equal(stream->files[0].owners + stream->kernel.owners, 0);
	op_text_free(&stream->out);
	free(stream);
	return 0;
}

static void rotate(struct stream *stream)
{
	op_ref_put(op_catalog_ref(stream->catalog));
	stream->catalog = op_catalog_new(64 * MIB);
}

/* Encodes one event, with the stream's context and trace, in place of what `out` held. */
static const char *encode(struct stream *stream, struct op_event head,
                          const struct op_sample_detail *detail)
{
	AUTO_FREE struct op_event *event = calloc(1, sizeof(head) + sizeof(*detail));

	*event = head;
	event->slot = 3;
	event->context = op_catalog_add_context(stream->catalog, &stream->context);
	event->stack = op_catalog_add_stack(stream->catalog, &stream->trace);
	event->layout = op_catalog_add_layout(stream->catalog, &stream->trace);
	if (detail)
		event->detail[0] = *detail;
	const struct op_span span = { event, op_event_next(event),
		                      op_catalog_ref(stream->catalog) };

	stream->out.size = 0;
	assert_int_equal(stream->encoder->ops->prepare(stream->encoder, &span), 0);
	stream->encoder->ops->event(stream->encoder, event, &stream->out);
	assert_false(stream->out.failed);
	return op_text_string(&stream->out);
}

static void text_has_a_header_samples_and_notices(void **state)
{
	struct stream *stream = *state;
	const struct op_event event = {
		.time = 12000000345, .pc = 0x4010, .period = 77, .pid = 42, .tid = 43, .cpu = 1
	};

	stream->encoder = op_text_encoder_new(NULL, &stream->facts);
	stream->encoder->ops->begin(stream->encoder, &stream->out);
	stream->encoder->ops->lost(stream->encoder, 120, &stream->out);
	assert_string_equal(op_text_string(&stream->out),
	                    "# oprofilefs text 1\n"
	                    "# counter 3: event=cpu-clock count=999hz kernel=0 user=1\n"
	                    "# time\tcpu\tcounter\tpid\ttid\tmode\tpc\tcomm\timage\tsymbol\n"
	                    "# lost 120\n");
	TRACE(&stream->trace, in_function(&stream->files[0], 1));
	assert_string_equal(encode(stream, event, NULL),
	                    "12.000000345\t1\t3\t42\t43\tuser\t0x4010\ta\\nb\t/bin/a\\tb\tx;y\n");
	rotate(stream);
	stream->context.comm = "c";
	TRACE(&stream->trace, in_function(&stream->kernel, 0), in_function(&stream->files[0], 1),
	      { .kind = OP_FRAME_CUT });
	assert_string_equal(
		encode(stream,
	               (struct op_event){ .period = 77,
	                                  .flags = OP_SAMPLE_KERNEL | OP_SAMPLE_PERIOD |
	                                           OP_SAMPLE_PRECISE | OP_SAMPLE_ADDR |
	                                           OP_SAMPLE_WEIGHT },
	               &(struct op_sample_detail){ 0xabc, 31 }),
		"0.000000000\t0\t3\t0\t0\tkernel\t0x0\tc\t[kernel]\tin_text\tperiod=77\taddr=0xabc"
		"\tweight=31\texact=0\tstack=[cut];x\\x3by;in_text\n");
}

static void text_numbers_are_those_of_printf(void **state)
{
	struct stream *stream = *state;
	uint64_t seed = 1;
	char wanted[256];

	stream->encoder = op_text_encoder_new(NULL, &stream->facts);
	stream->context.comm = "c";
	TRACE(&stream->trace, { .kind = OP_FRAME_UNKNOWN });
	for (int i = 0; i < 5000; i++) {
		const struct op_event event = {
			.time = random_wide(&seed),
			.pc = random_wide(&seed),
			.period = random_wide(&seed),
			.pid = (uint32_t)random_wide(&seed),
			.flags = OP_SAMPLE_PERIOD,
		};

		snprintf(wanted, sizeof(wanted),
		         "%ju.%09ju\t0\t3\t%u\t0\tuser\t0x%jx\tc\t[unknown]\t[unknown]\tperiod=%"
		         "ju\n",
		         event.time / NS_PER_SEC, event.time % NS_PER_SEC, event.pid, event.pc,
		         event.period);
		assert_string_equal(encode(stream, event, NULL), wanted);
	}
}

static void text_lines_repeat_only_when_all_fields_do(void **state)
{
	struct stream *stream = *state;
	uint64_t seed = 1;
	char wanted[256];

	stream->encoder = op_text_encoder_new(NULL, &stream->facts);
	for (uint32_t i = 0; i < 20000; i++) {
		const uint32_t bits = random_below(&seed, 256);
		const struct op_event event = { .time = i,
			                        .pc = bits & 1,
			                        .period = bits & 2,
			                        .pid = bits & 4,
			                        .tid = bits & 8,
			                        .cpu = bits & 16,
			                        .flags = OP_SAMPLE_PERIOD |
			                                 (bits & 32 ? OP_SAMPLE_KERNEL : 0) };

		if (i % 5000 == 4999)
			rotate(stream);
		stream->context.comm = bits & 64 ? "c" : "d";
		TRACE(&stream->trace, in_function(&stream->kernel, bits >> 7));
		snprintf(wanted, sizeof(wanted),
		         "0.%09u\t%u\t3\t%u\t%u\t%s\t0x%u\t%s\t[kernel]\t%s\tperiod=%u\n", i,
		         bits & 16, bits & 4, bits & 8, bits & 32 ? "kernel" : "user", bits & 1,
		         stream->context.comm, stream->kernel.names[bits >> 7], bits & 2);
		assert_string_equal(encode(stream, event, NULL), wanted);
	}
}

static bool knows_trace(struct stream *stream)
{
	const struct op_event event = {
		.context = op_catalog_add_context(stream->catalog, &stream->context),
		.stack = op_catalog_add_stack(stream->catalog, &stream->trace),
	};
	const struct op_span span = { &event, &event + 1, op_catalog_ref(stream->catalog) };

	return stream->encoder->ops->knows(stream->encoder, &span, &event);
}

static void text_is_known_only_once_its_names_are_final(void **state)
{
	struct stream *stream = *state;

	stream->encoder = op_text_encoder_new(NULL, &stream->facts);
	TRACE(&stream->trace, in_function(&stream->files[0], 0));
	assert_false(knows_trace(stream));
	encode(stream, (struct op_event){ 0 }, NULL);
	assert_true(knows_trace(stream));
	stream->context.comm = "another";
	assert_false(knows_trace(stream));

	TRACE(&stream->trace, in_function(&stream->files[0], 0), in_function(&stream->files[1], 0));
	assert_contains(encode(stream, (struct op_event){ 0 }, NULL), "stack=[unknown];main");
	assert_false(knows_trace(stream));
	/* An unknown name is asked for again after a second. */
	stream->files[1].names[0] = "late";
	usleep(1001000);
	assert_contains(encode(stream, (struct op_event){ 0 }, NULL), "stack=late;main");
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

		op_show_data_src(&text, cases[i].value);
		assert_string_equal(op_text_string(&text), cases[i].words);
	}
}

static void ibs_registers_are_decoded(void **state UNUSED)
{
	const struct op_sample_detail fetch = { .ibs = { 0x401000, 0x1c002500000000, 0x5000 },
		                                .ibs_count = 3 };
	const struct op_sample_detail op = { .ibs = { 0x401000, 0x3800090002, 0, 0x7b00020081,
		                                      0x7000, 0, 0x402000 },
		                             .ibs_count = 7 };
	AUTO_TEXT struct op_text text = { 0 };

	op_show_detail(&text, OP_SLOT_IBS_FETCH, OP_SAMPLE_IBS, &fetch);
	assert_string_equal(op_text_string(&text),
	                    "\tibs=completed,icache-miss,phys-valid\tibs_fetch_latency=37"
	                    "\tibs_fetch_linear=0x401000\tibs_fetch_ctl=0x1c002500000000"
	                    "\tibs_fetch_phys=0x5000");
	text.size = 0;
	op_show_detail(&text, OP_SLOT_IBS_OP, OP_SAMPLE_IBS, &op);
	assert_string_equal(
		op_text_string(&text),
		"\tibs=taken,mispredicted,branch,load,dcache-miss,linear-valid"
		"\tibs_tag_to_retire=9\tibs_completion_to_retire=2\tibs_miss_latency=123"
		"\tibs_op_rip=0x401000\tibs_op_data=0x3800090002\tibs_op_data2=0x0"
		"\tibs_op_data3=0x7b00020081\tibs_dc_linear=0x7000\tibs_dc_phys=0x0"
		"\tibs_branch_target=0x402000");
}

/* Reads a perf stream as perf does: a later mapping hides an earlier, and exec unmaps nothing. */
struct reader {
	struct perf_event_attr attr;
	OP_VECTOR(struct told {
		struct op_change change;
		char name[32];
	})
	told;
	struct op_sample sample;
};

static void reader_start(struct reader *reader, struct stream *stream)
{
	stream->facts.depth = 8;
	stream->encoder = op_perf_encoder_new(NULL, &stream->facts);
	stream->encoder->ops->begin(stream->encoder, &stream->out);
	assert_memory_equal(stream->out.data, "PERFILE2", 8);
	memcpy(&reader->attr, stream->out.data + 24, PERF_ATTR_SIZE_VER5);
}

static void reader_read(struct reader *reader, const struct op_text *bytes)
{
	struct perf_event_header header;

	for (size_t at = 0; at < bytes->size; at += header.size) {
		struct op_record record;

		memcpy(&header, bytes->data + at, sizeof(header));
		assert_true(op_record_parse(
			&reader->attr, op_cursor_over(bytes->data + at, header.size), 0, &record));
		if (record.kind == OP_RECORD_SAMPLE)
			reader->sample = record.sample;
		if (record.kind != OP_RECORD_CHANGE)
			continue;
		struct told told = { record.change };

		snprintf(told.name, sizeof(told.name), "%s", record.change.name);
		assert_true(OP_VECTOR_PUSH(&reader->told, told));
	}
}

static const char *reader_comm(const struct reader *reader)
{
	for (size_t i = reader->told.count; i--;) {
		const struct told *told = &reader->told.items[i];

		if (told->change.tid == reader->sample.tid && told->change.kind <= OP_CHANGE_EXEC)
			return told->name;
	}
	return "";
}

static const struct told *reader_find(const struct reader *reader, uint64_t address, bool kernel)
{
	for (size_t i = reader->told.count; i--;) {
		const struct op_change *change = &reader->told.items[i].change;
		const bool ours =
			change->kind == OP_CHANGE_MAP && change->pid == reader->sample.pid;

		if (!kernel && change->kind == OP_CHANGE_FORK && change->tid == reader->sample.pid)
			break;
		if ((kernel ? change->kind > OP_CHANGE_MAP : ours) &&
		    address - change->map.start < change->map.size)
			return &reader->told.items[i];
	}
	return NULL;
}

static void assert_frame_reads_back(const struct stream *stream, const struct reader *reader,
                                    const struct op_frame *frame, uint64_t address, bool kernel)
{
	const struct told *told = reader_find(reader, address, kernel);
	const bool hidden = stream->facts.hide_addresses;

	if (frame->kind == OP_FRAME_UNKNOWN || (hidden && frame->image == &stream->jit)) {
		assert_null(told);
		assert_true(!hidden || !address);
	} else if (!told) {
		fail_msg("nothing is mapped at %#jx", address);
	} else if (told->change.kind == OP_CHANGE_KSYMBOL) {
		assert_string_equal(told->name, fake_name(frame, OP_NAMES_ONLY).symbol);
		assert_true(!frame->image || (address != frame->offset) == hidden);
	} else if (kernel) {
		assert_false(hidden);
		assert_int_equal(address, frame->offset);
	} else {
		assert_string_equal(told->name,
		                    frame->image == &stream->jit ? "//anon" : frame->image->path);
		assert_int_equal(address - told->change.map.start + told->change.map.offset,
		                 frame->offset);
		assert_int_equal(told->change.map.build_id.size, frame->image->build_id.size);
	}
}

/* Files land on one another at random, as after exec, dlclose and the reuse of a pid. Gives pc. */
static uint64_t random_trace(struct stream *stream, uint64_t *seed)
{
	struct op_trace *trace = &stream->trace;
	uint64_t start = 0x10000 + random_below(seed, 4) * 0x1000, pc = start + 8;

	trace->count = trace->mapping_count = 0;
	if (!random_below(seed, 8)) {
		trace->frames[trace->count++] = (struct op_frame){ .kind = OP_FRAME_UNKNOWN };
		return pc;
	}
	if (random_below(seed, 2))
		trace->frames[trace->count++] = in_function(&stream->kernel, random_below(seed, 2));
	for (uint32_t i = 0; i < 2; i++) {
		const struct op_mapping mapping = { &stream->files[random_below(seed, 3)], start,
			                            start + (1 + random_below(seed, 3)) * 0x1000,
			                            random_below(seed, 2) * 0x1000 };
		const uint64_t into = 1 + random_below(seed, (uint32_t)(mapping.end - start) - 1);

		pc = i ? pc : start + into;
		trace->mappings[trace->mapping_count++] = mapping;
		trace->frames[trace->count++] =
			(struct op_frame){ mapping.image, mapping.offset + into };
		start = mapping.end;
	}
	trace->frames[trace->count++] = in_function(&stream->jit, random_below(seed, 64));
	if (random_below(seed, 2))
		trace->frames[trace->count++] = (struct op_frame){ .kind = OP_FRAME_CUT };
	if (stream->facts.hide_addresses || !random_below(seed, 8))
		trace->mapping_count = 0;
	fill_trace(trace, trace->frames, trace->count);
	return trace->frames[0].image == &stream->kernel ? trace->frames[0].offset : pc;
}

static void perf_reads_back(void **state)
{
	static const char *const comms[] = { "one", "two", "three" };
	struct stream *stream = *state;
	struct reader reader = { 0 };
	uint64_t seed = 7;

	reader_start(&reader, stream);
	for (uint64_t time = 1; time < 3000; time++) {
		const uint32_t pid = 10 * (1 + random_below(&seed, 2));
		struct op_event event = { .time = time,
			                  .pid = pid,
			                  .tid = pid + random_below(&seed, 3) };
		uint32_t at = 0;
		bool kernel = false;

		if (!random_below(&seed, 200))
			rotate(stream);
		stream->context = (struct op_context){ comms[random_below(&seed, 3)], "app",
			                               .program = &stream->files[time / 50 % 3] };
		event.pc = random_trace(stream, &seed);
		event.flags = event.pc >= KERNEL_TEXT ? OP_SAMPLE_KERNEL : 0;
		encode(stream, event, NULL);
		reader_read(&reader, &stream->out);
		assert_int_equal(reader.sample.time, time);
		assert_int_equal(reader.sample.flags & OP_SAMPLE_KERNEL, event.flags);
		assert_int_equal(reader.sample.pc != event.pc, stream->facts.hide_addresses);
		assert_string_equal(reader_comm(&reader), stream->context.comm);
		for (uint32_t i = 0; i < reader.sample.capture.chain_count; i++) {
			const uint64_t word = reader.sample.capture.chain[i];

			if (word >= PERF_CONTEXT_MAX)
				kernel = word == PERF_CONTEXT_KERNEL;
			else
				assert_frame_reads_back(stream, &reader,
				                        &stream->trace.frames[at++], word, kernel);
		}
		assert_int_equal(at, stream->trace.count);
	}
	free(reader.told.items);
}

static void perf_reads_back_with_addresses_hidden(void **state)
{
	((struct stream *)*state)->facts.hide_addresses = true;
	perf_reads_back(state);
}

static void perf_says_a_thing_once(void **state)
{
	struct stream *stream = *state;
	struct reader reader = { 0 };

	reader_start(&reader, stream);
	TRACE(&stream->trace, in_function(&stream->files[0], 0));
	for (int i = 0; i < 10; i++) {
		encode(stream, (struct op_event){ .pc = 0x7010, .pid = 1, .tid = 1 }, NULL);
		reader_read(&reader, &stream->out);
	}
	assert_int_equal(reader.told.count, 3);
	free(reader.told.items);
}

static void perf_renames_kernel_code_that_is_replaced(void **state)
{
	struct stream *stream = *state;
	struct reader reader = { 0 };
	AUTO_TEXT struct op_text said = { 0 };

	reader_start(&reader, stream);
	for (size_t i = 0; i < 3; i++)
		stream->files[i] = stream->kernel;
	stream->files[1].names[1] = "successor";
	stream->files[2].names[1] = NULL;
	for (const char *turn = "00102"; *turn; turn++) {
		TRACE(&stream->trace, in_function(&stream->files[*turn - '0'], 1));
		encode(stream, (struct op_event){ .flags = OP_SAMPLE_KERNEL }, NULL);
		reader_read(&reader, &stream->out);
	}
	for (size_t i = 0; i < reader.told.count; i++) {
		const struct told *told = &reader.told.items[i];

		if (told->change.kind >= OP_CHANGE_KSYMBOL)
			op_text_printf(&said, "%c%s ",
			               told->change.kind == OP_CHANGE_KSYMBOL ? '+' : '-',
			               told->name);
	}
	assert_string_equal(op_text_string(&said),
	                    "+in_module -in_module +successor -successor +in_module -in_module ");
	free(reader.told.items);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, stream_new, stream_free)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(text_has_a_header_samples_and_notices),
		TEST(text_numbers_are_those_of_printf),
		TEST(text_lines_repeat_only_when_all_fields_do),
		TEST(text_is_known_only_once_its_names_are_final),
		cmocka_unit_test(data_sources_read_as_words),
		cmocka_unit_test(ibs_registers_are_decoded),
		TEST(perf_reads_back),
		TEST(perf_reads_back_with_addresses_hidden),
		TEST(perf_says_a_thing_once),
		TEST(perf_renames_kernel_code_that_is_replaced),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
