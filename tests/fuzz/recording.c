/* A recording that opens also plays to its end, in time order, with no sample unaccounted. */
#include "base/saved_names.h"
#include "sources/replay/replay.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/sources/recordings.h"

static void seed_both_formats(const struct draft *draft)
{
	static struct builder out;

	write_file_format(&out, draft);
	fuzz_seed(out.bytes, out.size);
	write_pipe_format(&out, draft);
	fuzz_seed(out.bytes, out.size);
}

#define PUT_SAVED(out, ...)                                                                        \
	(begin_record(out, OP_SAVED_RECORD_TYPE, 0), PUT_HALVES(out, OP_SAVED_MAGIC, __VA_ARGS__), \
	 end_record(out))

static void seed_saved_names(void)
{
	static struct draft draft;
	struct builder *data = &draft.data;

	add_event(&draft, PERF_TYPE_SOFTWARE, 0);
	PUT_SAVED(data, OP_SAVED_STRING, 'f', 0);
	PUT_SAVED(data, OP_SAVED_IMAGE, 0, 1, 4, 0, 0, 0, 0, 0);
	PUT_SAVED(data, OP_SAVED_IMAGE, 0, 1, 4, 0, 0, 0, 0, 0, 9, 0);
	PUT_SAVED(data, OP_SAVED_START, 5, 0);
	PUT_SAVED(data, OP_SAVED_FRAME, 0x10, 0, 1, OP_FRAME_EXACT, 0, 0);
	PUT_SAVED(data, OP_SAVED_FRAME, 0, 0, 0, OP_FRAME_CUT, 0, 0);
	PUT_SAVED(data, OP_SAVED_NAME, 1, OP_NAME_SYMBOL, 0, 2, 1, 1, 7, 1, 0, 0);
	PUT_SAVED(data, OP_SAVED_NAME, 1, OP_NAME_SYMBOL, 0, 1, 1, 1, 7, 1);
	PUT_SAVED(data, OP_SAVED_STACK, 3, 1, 1, 2);
	begin_sample(data, 0, 10, 0);
	PUT_WORDS(data, 3);
	put_bytes(data, &(struct op_saved_trailer){ 1, 1, OP_SAVED_HELD, OP_SAVED_TRAILER_MAGIC },
	          sizeof(struct op_saved_trailer));
	end_record(data);
	put_sized_string(add_feature(&draft, 3), "host");
	PUT_HALVES(add_feature(&draft, 11), 2, 4, 'a', 4, 'b');
	PUT_WORDS(add_feature(&draft, 29), 1, 2, 3);
	seed_both_formats(&draft);
}

void fuzz_make_seeds(void)
{
	static const char info[] = "event_type_info\0cycles,0,0\nibs,11,0";
	static struct draft draft;
	struct builder *data = &draft.data;

	add_event(&draft, PERF_TYPE_HARDWARE, 0)->read_format = PERF_FORMAT_LOST;
	put_map(data, PERF_RECORD_MISC_USER, "/a", 5);
	put_sample(data, 0, 10, 1);
	seed_both_formats(&draft);

	add_event(&draft, 11, 0)->sample_type |= PERF_SAMPLE_RAW;
	put_build_id(add_feature(&draft, 2), "/a", 0xaa, 20);
	name_events(&draft, (const char *[MAX_EVENTS]){ "cycles", "ibs" });

	struct builder *pmus = add_feature(&draft, 16);

	PUT_HALVES(pmus, 1, 11);
	put_sized_string(pmus, "ibs_op");
	put_bytes(add_feature(&draft, 129), info, sizeof(info));
	begin_sample(data, 1, 8, 0);
	PUT_HALVES(data, 60, 0);
	PUT_WORDS(data, 0, 1, 2, 3, 4, 5, 6);
	end_record(data);
	for (uint32_t type = PERF_RECORD_LOST; type <= PERF_RECORD_UNTHROTTLE; type++) {
		begin_record(data, type, 0);
		PUT_WORDS(data, 1, 2, 3);
		end_with_trailer(data, 20 + type, 0);
	}
	seed_both_formats(&draft);
	seed_saved_names();
}

/* Follows every id, as a replay does without checking them. */
static void check_saved_stack(const struct op_saved_names *names, const struct op_sample *sample)
{
	const struct op_saved_stack_section *section =
		op_sections_find(sample->sections, OP_SECTION_SAVED_STACK).data;

	if (!section)
		return;
	FUZZ_CHECK(section->stack - 1 < names->stacks.count);
	const struct op_saved_stack stack = names->stacks.items[section->stack - 1];

	FUZZ_CHECK(stack.count && stack.count <= OP_MAX_DEPTH + 3);
	for (uint32_t i = 0; i < stack.count; i++) {
		FUZZ_CHECK(stack.frames[i] - 1 < names->frames.count);
		const struct op_saved_frame *frame = &names->frames.items[stack.frames[i] - 1];

		FUZZ_CHECK(frame->image <= names->images.count);
		FUZZ_CHECK(!frame->image == (frame->role >= OP_FRAME_UNKNOWN));
		for (uint32_t at = 0; at < op_name_count(&frame->name); at++) {
			const char *function = op_name_location(&frame->name, at)->function;

			fuzz_touch(function, strlen(function));
		}
	}
}

/* Returns the samples that the item stands for. */
static uint64_t check(const struct op_recording_info *info, const struct op_item *item,
                      uint64_t *time)
{
	const struct op_sample *sample = &item->sample;

	if (item->kind == OP_ITEM_LOSS)
		return item->loss.count;
	if (item->kind == OP_ITEM_SIDEBAND) {
		fuzz_touch(item->sideband.name, strlen(item->sideband.name));
		return 0;
	}
	FUZZ_CHECK(sample->counter < info->evsel_count && sample->cpu < info->cpus);
	FUZZ_CHECK(sample->time >= *time && sample->time <= info->last_time);
	*time = sample->time;
	check_saved_stack(info->names, sample);
	fuzz_touch(sample->capture.chain, sample->capture.chain_count * sizeof(uint64_t));
	fuzz_touch(sample->capture.stack, sample->capture.stack_size);
	return 1;
}

static void play(const struct op_recording *recording, const struct op_pmu *pmu)
{
	const struct op_recording_info *info = op_recording_info(recording);
	AUTO_FREE uint64_t *received = calloc(info->cpus, sizeof(*received));
	struct op_sink sink = { op_merge_queue_new(info->cpus, 256 * KIB), received };
	struct op_progress progress = { 0 };
	struct op_reading readings[OP_COUNTERS];
	struct op_source *source;
	struct op_item item;
	uint64_t time = info->first_time;
	uint64_t balance = 0;

	FUZZ_CHECK(op_replay_new(&source, recording, pmu, UINT32_MAX, NULL) == 0);
	FUZZ_CHECK(source->ops->start(source, NULL) == 0);
	while (!progress.ended) {
		FUZZ_CHECK(source->ops->drain(source, &sink, &progress, NULL) == 0);
		for (; op_merge_queue_peek(sink.merge_queue, progress.horizon, &item);
		     op_merge_queue_pop(sink.merge_queue))
			balance += check(info, &item, &time);
	}
	for (uint32_t cpu = 0; cpu < info->cpus; cpu++)
		balance -= received[cpu];
	FUZZ_CHECK(balance == 0);
	source->ops->read(source, readings);
	source->ops->free(source);
	op_merge_queue_free(sink.merge_queue);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct op_pmu *pmu;
	struct op_recording *recording;
	struct op_error err = { 0 };

	FUZZ_CHECK(pmu || op_pmu_new(&pmu, NULL, NULL) == 0);
	if (op_recording_open(&recording, fuzz_file(data, size), &err) < 0) {
		FUZZ_CHECK(err.text[0]);
		return 0;
	}
	play(recording, pmu);
	op_recording_free(recording);
	return 0;
}
