#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/file.h"
#include "sources/replay/replay.h"
#include "tests/unit/sources/recordings.h"
#include "tests/unit/unit.h"

enum {
	CPUS = 4,
	ALL_COUNTERS = 0xff,
};

struct fixture {
	void (*write)(struct builder *out, const struct draft *draft);
	struct draft draft;
	struct builder bytes;
	int fd;
	struct op_error err;
	struct op_pmu *pmu;
	struct op_recording *recording;
	struct op_text played; /* a word for each item */
	struct op_sample last;
	struct op_ibs_registers last_ibs;
	struct op_reading readings[OP_COUNTERS];
	uint64_t received[CPUS];
};

static int set_up_file(void **state)
{
	struct fixture *f = calloc(1, sizeof(*f));

	*state = f;
	f->write = write_file_format;
	f->fd = memfd_create("recording", MFD_CLOEXEC);
	add_event(&f->draft, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
	return op_pmu_new(&f->pmu, NULL, NULL);
}

static int set_up_pipe(void **state)
{
	const int status = set_up_file(state);

	((struct fixture *)*state)->write = write_pipe_format;
	return status;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	op_recording_free(f->recording);
	op_pmu_free(f->pmu);
	op_text_free(&f->played);
	close(f->fd);
	free(f);
	return 0;
}

static int open_bytes(struct fixture *f, const void *bytes, size_t size)
{
	char path[32];

	op_recording_free(TAKE(f->recording));
	assert_int_equal(ftruncate(f->fd, 0), 0);
	assert_int_equal(pwrite(f->fd, bytes, size, 0), size);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", f->fd);
	return op_recording_open(&f->recording, path, &f->err);
}

static int open_draft(struct fixture *f)
{
	f->write(&f->bytes, &f->draft);
	return open_bytes(f, f->bytes.bytes, f->bytes.size);
}

static const struct op_recording_info *opened(struct fixture *f)
{
	if (open_draft(f) < 0)
		fail_msg("%s", f->err.text);
	return op_recording_info(f->recording);
}

static void assert_refused(const struct fixture *f, int status, const char *cause)
{
	assert_true(status < 0);
	assert_contains(f->err.text, cause);
}

static void note(struct fixture *f, const struct op_item *item)
{
	const struct op_build_id *id = &item->sideband.map.build_id;

	if (item->kind == OP_ITEM_SAMPLE) {
		f->last = item->sample;
		f->last_ibs = op_ibs_registers_of(f->last.sections);
		op_text_printf(&f->played, "%u@%" PRIu64 " ", item->sample.counter,
		               item->sample.time);
	} else if (item->kind == OP_ITEM_LOSS) {
		op_text_printf(&f->played, "lost:%" PRIu64 " ", item->loss.count);
	} else {
		op_text_printf(&f->played, "%s:%ux%02x ", item->sideband.name, id->size,
		               id->bytes[0]);
	}
}

/* `meddle` is called once the run has started. */
static int play_with(struct fixture *f, uint32_t counters, void (*meddle)(struct fixture *f))
{
	struct op_sink sink = { .merge_queue = op_merge_queue_new(CPUS, 4 * KIB),
		                .received = f->received };
	struct op_progress progress = { 0 };
	struct op_source *source;
	struct op_item item;

	f->played.size = 0;
	assert_int_equal(op_replay_new(&source, f->recording, f->pmu, counters, NULL), 0);

	int status = source->ops->start(source, &f->err);

	if (meddle)
		meddle(f);
	source->ops->stop(source);
	while (status == 0 && !progress.ended) {
		status = source->ops->drain(source, &sink, &progress, &f->err);
		for (; op_merge_queue_peek(sink.merge_queue, progress.horizon, &item);
		     op_merge_queue_pop(sink.merge_queue))
			note(f, &item);
	}
	source->ops->read(source, f->readings);
	source->ops->free(source);
	op_merge_queue_free(sink.merge_queue);
	return status;
}

static const char *play(struct fixture *f, uint32_t counters)
{
	assert_int_equal(play_with(f, counters, NULL), 0);
	return op_text_string(&f->played);
}

static void events_take_slots_and_play_in_time_order(void **state)
{
	struct fixture *f = *state;

	add_event(&f->draft, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	add_event(&f->draft, PERF_TYPE_HARDWARE, 0)->freq = 1;
	add_event(&f->draft, PERF_TYPE_HARDWARE, 1)->sample_period = 0;
	name_events(&f->draft,
	            (const char *[MAX_EVENTS]){ "cpu-clock", "dummy", "cy\ncles", "counted" });
	put_sample(&f->draft.data, 0, 20, 0);
	put_sample(&f->draft.data, 2, 40, 0);
	put_sample(&f->draft.data, 2, 10, 2);
	put_sample(&f->draft.data, 0, 30, 2);

	const struct op_recording_info *info = opened(f);

	assert_true(info->evsel_count == 2 && info->cpus == 3 && !info->has_stacks);
	assert_true(info->first_time == 10 && info->last_time == 40);
	assert_string_equal(info->evsels[1].name, "cy\\ncles");
	assert_int_equal(info->evsels[0].class, OP_EVENT_CLOCK);
	assert_int_equal(info->evsels[1].count.kind, OP_COUNT_RATE);
	assert_string_equal(play(f, ALL_COUNTERS), "1@10 0@20 0@30 1@40 ");
	assert_true(f->received[0] == 2 && f->received[2] == 2);
	assert_true(f->readings[0].value == 2000 && f->readings[0].running_ns == 30);
	assert_string_equal(play(f, 1 << 1), "1@10 1@40 ");
}

static void full_queues_lose_nothing(void **state)
{
	struct fixture *f = *state;
	AUTO_TEXT struct op_text wanted = { 0 };

	/* Falling times make each record a run of its own, and more runs than there are windows. */
	for (uint64_t i = 1; i <= 1200; i++) {
		put_sample(&f->draft.data, 0, 1201 - i, 0);
		op_text_printf(&wanted, "0@%" PRIu64 " ", i);
	}
	opened(f);
	assert_string_equal(play(f, ALL_COUNTERS), op_text_string(&wanted));
	assert_int_equal(f->received[0], 1200);
	assert_string_equal(op_recording_info(f->recording)->evsels[0].name, "cpu-clock");
}

static void equal_times_keep_the_order_of_the_file(void **state)
{
	struct fixture *f = *state;

	put_map(&f->draft.data, PERF_RECORD_MISC_USER, "/a", 5);
	put_sample(&f->draft.data, 0, 5, 0);
	put_map(&f->draft.data, PERF_RECORD_MISC_USER, "/b", 5);
	put_sample(&f->draft.data, 0, 5, 0);
	opened(f);
	assert_string_equal(play(f, ALL_COUNTERS), "/a:0x00 0@5 /b:0x00 0@5 ");
}

static void mappings_get_build_ids_from_the_header(void **state)
{
	struct fixture *f = *state;
	struct builder *ids = add_feature(&f->draft, 2);

	put_build_id(ids, "[kernel.kallsyms]", 0xaa, 20);
	put_build_id(ids, "/md5", 0xbb, 16);
	put_build_id(ids, "/twice", 0xcc, 20);
	put_build_id(ids, "/twice", 0xdd, 20);
	put_map(&f->draft.data, PERF_RECORD_MISC_KERNEL, "[kernel.kallsyms]_text", 0);
	put_map(&f->draft.data, PERF_RECORD_MISC_USER, "/md5", 0);
	put_map(&f->draft.data, PERF_RECORD_MISC_USER, "/twice", 0);
	opened(f);
	assert_string_equal(play(f, ALL_COUNTERS),
	                    "[kernel.kallsyms]_text:20xaa /md5:16xbb /twice:0x00 ");
}

static void losses_count_once_and_throttling_is_timed(void **state)
{
	struct fixture *f = *state;
	struct builder *data = &f->draft.data;

	f->draft.events[0].read_format = PERF_FORMAT_LOST;
	begin_record(data, PERF_RECORD_LOST, 0);
	PUT_WORDS(data, FIRST_ID, 30);
	end_with_trailer(data, 10, 1);
	begin_record(data, PERF_RECORD_LOST_SAMPLES, 0);
	PUT_WORDS(data, 2);
	end_with_trailer(data, 11, 1);
	for (uint32_t i = 0; i < 2; i++) {
		begin_record(data, PERF_RECORD_THROTTLE + i, 0);
		PUT_WORDS(data, 0, FIRST_ID, FIRST_ID);
		end_with_trailer(data, 20 + 7 * i, 0);
	}
	/* perf ends with each event's total, which includes the first of these. */
	begin_record(data, PERF_RECORD_LOST_SAMPLES, 0);
	PUT_WORDS(data, 35);
	end_with_trailer(data, 0, 0);
	opened(f);
	assert_string_equal(play(f, ALL_COUNTERS), "lost:30 lost:2 lost:5 ");
	assert_int_equal(f->received[0] + f->received[1], 37);
	assert_true(f->readings[0].throttled == 1 && f->readings[0].throttled_ns == 7);
}

static void registers_of_another_architecture_are_dropped(void **state)
{
	struct fixture *f = *state;

	f->draft.events[0].sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER;
	f->draft.events[0].sample_regs_user = 0x3;
	begin_sample(&f->draft.data, 0, 10, 0);
	PUT_WORDS(&f->draft.data, 1, 0x400000, PERF_SAMPLE_REGS_ABI_64, 1, 2);
	end_record(&f->draft.data);
	assert_int_equal(opened(f)->regs_mask, 0x3);
	play(f, ALL_COUNTERS);
	assert_int_equal(f->last.capture.reg_count, 2);

	put_sized_string(add_feature(&f->draft, 6), "s390x");
	assert_int_equal(opened(f)->regs_mask, 0);
	play(f, ALL_COUNTERS);
	assert_true(f->last.capture.reg_count == 0 && f->last.capture.chain_count == 1);
}

static void ibs_records_go_through_the_model(void **state)
{
	struct fixture *f = *state;
	struct builder *pmus = add_feature(&f->draft, 16);

	PUT_HALVES(pmus, 2, 10);
	put_sized_string(pmus, "ibs_fetch");
	PUT_HALVES(pmus, 11);
	put_sized_string(pmus, "ibs_op");
	f->draft.event_count = 0;
	for (uint32_t op = 0; op < 2; op++) {
		add_event(&f->draft, 10 + op, 0)->sample_type |= PERF_SAMPLE_RAW;
		begin_sample(&f->draft.data, op, 10, 0);
		PUT_HALVES(&f->draft.data, op ? 60 : 28, 0);
		PUT_WORDS(&f->draft.data, 0x10, 0x11, 0x12);
		if (op)
			PUT_WORDS(&f->draft.data, 0x13, 0x14, 0x15, 0x16);
		end_record(&f->draft.data);
	}
	opened(f);
	assert_string_equal(play(f, 1 << 0), "0@10 ");
	assert_true(f->last_ibs.count == 3);
	assert_memory_equal(f->last_ibs.values, ((uint64_t[]){ 0x11, 0x10, 0x12 }), 24);
	assert_string_equal(play(f, 1 << 1), "1@10 ");
	assert_true(f->last_ibs.count == 6 && f->last_ibs.values[5] == 0x16);
}

static void a_file_cut_anywhere_is_refused(void **state)
{
	struct fixture *f = *state;

	name_events(&f->draft, (const char *[MAX_EVENTS]){ "cpu-clock" });
	put_sample(&f->draft.data, 0, 10, 0);
	opened(f);

	/* Nothing tells a pipe that was cut between two records from a whole one. */
	const size_t min = f->write == write_file_format ? 8 : f->bytes.size - 47;

	for (size_t size = min; size < f->bytes.size; size++)
		assert_refused(f, open_bytes(f, f->bytes.bytes, size), "cut short");
}

static void other_files_are_named_for_what_they_are(void **state)
{
	static const char *const cases[][2] = {
		{ "", "empty" },
		{ "#!/bin/sh\n", "not a perf.data" },
		{ "2ELIFREP........", "byte order" },
		{ "PERFFILE........", "first format" },
		{ "\x1f\x8b\x08", "gzip -d" },
		{ "PERFILE2........", "damaged" },
	};
	struct fixture *f = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(f, open_bytes(f, cases[i][0], strlen(cases[i][0])), cases[i][1]);
	assert_refused(f, open_draft(f), "never finished");
}

static void records_that_cannot_be_played_are_refused(void **state)
{
	static const struct {
		uint32_t type;
		const char *cause;
	} cases[] = { { 83, "compressed record" }, { 71, "hardware trace" }, { 9, "malformed" } };
	struct fixture *f = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		begin_record(&f->draft.data, cases[i].type, 0);
		end_record(&f->draft.data);
		assert_refused(f, open_draft(f), cases[i].cause);
		f->draft.data.size = 0;
	}
	begin_record(&f->draft.data, 68, 0);
	assert_refused(f, open_draft(f), "impossible size");
	f->draft.data.size = 0;
	put_sample(&f->draft.data, 0, 10, OP_MAX_CPUS);
	assert_refused(f, open_draft(f), "malformed");
	f->draft.data.size = 0;
	put_sample(&f->draft.data, 8, 10, 0);
	while (f->draft.event_count < 8)
		add_event(&f->draft, PERF_TYPE_RAW, 1);
	assert_refused(f, open_draft(f), "no known event");
	add_event(&f->draft, PERF_TYPE_RAW, 1);
	assert_refused(f, open_draft(f), "has 9 events");
}

static void shrink(struct fixture *f)
{
	assert_int_equal(ftruncate(f->fd, (off_t)f->bytes.size - 8), 0);
}

static void overwrite_cpu(struct fixture *f)
{
	assert_int_equal(pwrite(f->fd, &(uint32_t){ 1000 }, 4, (off_t)f->bytes.size - 8), 4);
}

static void a_file_that_changes_gives_an_error(void **state)
{
	struct fixture *f = *state;

	put_sample(&f->draft.data, 0, 10, 0);
	opened(f);
	assert_refused(f, play_with(f, ALL_COUNTERS, shrink), "cut short");
	assert_refused(f, play_with(f, ALL_COUNTERS, NULL), "has changed");
	opened(f);
	assert_refused(f, play_with(f, ALL_COUNTERS, overwrite_cpu), "has changed");
}

#define IN_BOTH_FORMATS(test)                                                                      \
	cmocka_unit_test_setup_teardown(test, set_up_file, tear_down),                             \
		cmocka_unit_test_setup_teardown(test, set_up_pipe, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_BOTH_FORMATS(events_take_slots_and_play_in_time_order),
		IN_BOTH_FORMATS(full_queues_lose_nothing),
		IN_BOTH_FORMATS(equal_times_keep_the_order_of_the_file),
		IN_BOTH_FORMATS(mappings_get_build_ids_from_the_header),
		IN_BOTH_FORMATS(losses_count_once_and_throttling_is_timed),
		IN_BOTH_FORMATS(registers_of_another_architecture_are_dropped),
		IN_BOTH_FORMATS(ibs_records_go_through_the_model),
		IN_BOTH_FORMATS(a_file_cut_anywhere_is_refused),
		IN_BOTH_FORMATS(records_that_cannot_be_played_are_refused),
		IN_BOTH_FORMATS(a_file_that_changes_gives_an_error),
		cmocka_unit_test_setup_teardown(other_files_are_named_for_what_they_are,
		                                set_up_file, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
