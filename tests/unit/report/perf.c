/* The perf format of `buffer`. */
#include <stdio.h>

#include "base/vector.h"
#include "sources/perf_record.h"
#include "tests/unit/report/encoder_rig.h"

/* Reads a perf stream as perf does: a later mapping hides an earlier, and exec unmaps nothing. */
struct reader {
	struct perf_event_attr attr;
	OP_VECTOR(struct told {
		struct op_sideband sideband;
		char name[32];
	})
	told;
	struct op_sample sample;
};

static void reader_start(struct reader *reader, struct stream *stream)
{
	stream->stats.depth = 8;
	stream->encoder = op_perf_encoder_new(NULL, &stream->stats);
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
		if (record.kind != OP_RECORD_SIDEBAND)
			continue;
		struct told told = { record.sideband };

		snprintf(told.name, sizeof(told.name), "%s", record.sideband.name);
		assert_true(OP_VECTOR_PUSH(&reader->told, told));
	}
}

static const char *reader_comm(const struct reader *reader)
{
	for (size_t i = reader->told.count; i--;) {
		const struct told *told = &reader->told.items[i];

		if (told->sideband.tid == reader->sample.tid &&
		    told->sideband.kind <= OP_SIDEBAND_EXEC)
			return told->name;
	}
	return "";
}

static const struct told *reader_find(const struct reader *reader, uint64_t address, bool kernel)
{
	for (size_t i = reader->told.count; i--;) {
		const struct op_sideband *sideband = &reader->told.items[i].sideband;
		const bool ours = sideband->kind == OP_MMAP && sideband->pid == reader->sample.pid;

		if (!kernel && sideband->kind == OP_SIDEBAND_FORK &&
		    sideband->tid == reader->sample.pid)
			break;
		if ((kernel ? sideband->kind > OP_MMAP : ours) &&
		    address - sideband->map.start < sideband->map.size)
			return &reader->told.items[i];
	}
	return NULL;
}

static void assert_frame_reads_back(const struct stream *stream, const struct reader *reader,
                                    const struct op_frame *frame, uint64_t address, bool kernel)
{
	const struct told *told = reader_find(reader, address, kernel);
	const bool hidden = stream->stats.hide_addresses;

	if (frame->role == OP_FRAME_UNKNOWN || (hidden && frame->image == &stream->jit)) {
		assert_null(told);
		assert_true(!hidden || !address);
	} else if (!told) {
		fail_msg("nothing is mapped at %#jx", address);
	} else if (told->sideband.kind == OP_SIDEBAND_KSYMBOL) {
		assert_string_equal(told->name, fake_name(frame, OP_NAMES_ONLY).real.function);
		assert_true(!frame->image || (address != frame->offset) == hidden);
	} else if (kernel) {
		assert_false(hidden);
		assert_int_equal(address, frame->offset);
	} else {
		assert_string_equal(told->name,
		                    frame->image == &stream->jit ? "//anon" : frame->image->path);
		assert_int_equal(address - told->sideband.map.start + told->sideband.map.offset,
		                 frame->offset);
		assert_int_equal(told->sideband.map.build_id.size, frame->image->build_id.size);
	}
}

/*
 * Files land on one another at random, as after exec, dlclose and the reuse of a pid. Returns pc.
 */
static uint64_t random_trace(struct stream *stream, uint64_t *seed)
{
	struct op_stack_trace *trace = &stream->trace;
	uint64_t start = 0x10000 + random_below(seed, 4) * 0x1000, pc = start + 8;

	trace->count = trace->mapping_count = 0;
	if (!random_below(seed, 8)) {
		trace->frames[trace->count++] = (struct op_frame){ .role = OP_FRAME_UNKNOWN };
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
		trace->frames[trace->count++] = (struct op_frame){ .role = OP_FRAME_CUT };
	if (stream->stats.hide_addresses || !random_below(seed, 8))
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
		struct op_buffered_sample buffered = { .time = time,
			                               .pid = pid,
			                               .tid = pid + random_below(&seed, 3) };
		uint32_t at = 0;
		bool kernel = false;

		if (!random_below(&seed, 200))
			rotate(stream);
		stream->task_info = (struct op_task_info){ comms[random_below(&seed, 3)], "app",
			                                   .exe = &stream->files[time / 50 % 3] };
		buffered.pc = random_trace(stream, &seed);
		buffered.flags = buffered.pc >= KERNEL_TEXT ? OP_SAMPLE_KERNEL : 0;
		encode(stream, buffered, NULL);
		reader_read(&reader, &stream->out);
		assert_int_equal(reader.sample.time, time);
		assert_int_equal(reader.sample.flags & OP_SAMPLE_KERNEL, buffered.flags);
		assert_int_equal(reader.sample.pc != buffered.pc, stream->stats.hide_addresses);
		assert_string_equal(reader_comm(&reader), stream->task_info.comm);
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
	((struct stream *)*state)->stats.hide_addresses = true;
	perf_reads_back(state);
}

static void perf_says_a_thing_once(void **state)
{
	struct stream *stream = *state;
	struct reader reader = { 0 };

	reader_start(&reader, stream);
	TRACE(&stream->trace, in_function(&stream->files[0], 0));
	for (int i = 0; i < 10; i++) {
		encode(stream, (struct op_buffered_sample){ .pc = 0x7010, .pid = 1, .tid = 1 },
		       NULL);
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
		encode(stream, (struct op_buffered_sample){ .flags = OP_SAMPLE_KERNEL }, NULL);
		reader_read(&reader, &stream->out);
	}
	for (size_t i = 0; i < reader.told.count; i++) {
		const struct told *told = &reader.told.items[i];

		if (told->sideband.kind >= OP_SIDEBAND_KSYMBOL)
			op_text_printf(&said, "%c%s ",
			               told->sideband.kind == OP_SIDEBAND_KSYMBOL ? '+' : '-',
			               told->name);
	}
	assert_string_equal(op_text_string(&said),
	                    "+in_module -in_module +successor -successor +in_module -in_module ");
	free(reader.told.items);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(perf_reads_back),
		TEST(perf_reads_back_with_addresses_hidden),
		TEST(perf_says_a_thing_once),
		TEST(perf_renames_kernel_code_that_is_replaced),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
