/* One ring record, after the attributes of the event that wrote it. */
#include "tests/fuzz/fuzz.h"
#include "tests/unit/sources/records.h"

struct choices {
	uint64_t sample_type;
	uint64_t read_format;
	uint64_t branch_sample_type;
	uint64_t regs;
	uint64_t switches;
};

void fuzz_make_seeds(void)
{
	static struct builder out;

	for (uint32_t type = 1; type < PERF_RECORD_MAX; type++) {
		out.size = 0;
		PUT_WORDS(&out, PERF_SAMPLE_MAX - 1, PERF_FORMAT_MAX - 1, 0, 3, 1);
		begin_record(&out, type, PERF_RECORD_MISC_USER);
		for (int word = 0; word < 40; word++)
			PUT_WORDS(&out, word == 12 ? 4 : 0);
		end_record(&out);
		fuzz_seed(out.bytes, out.size);
	}
}

static void check_words(const uint64_t *words, size_t count)
{
	FUZZ_CHECK((uintptr_t)words % sizeof(uint64_t) == 0);
	fuzz_touch(words, count * sizeof(uint64_t));
}

static void check(const struct op_record *record)
{
	const struct op_capture *capture = &record->sample.capture;
	const struct op_sideband *sideband = &record->sideband;

	fuzz_touch(record->raw.at, record->raw.left);
	if (record->kind == OP_RECORD_SAMPLE) {
		check_words(capture->chain, capture->chain_count);
		check_words(capture->regs, capture->reg_count);
		check_words((const void *)capture->stack, 0);
		fuzz_touch(capture->stack, capture->stack_size);
		fuzz_touch(record->sample.sections, op_sections_size(record->sample.sections));
	} else if (record->kind == OP_RECORD_SIDEBAND) {
		fuzz_touch(sideband->name, strlen(sideband->name));
		if (sideband->kind >= OP_MMAP && sideband->kind <= OP_SIDEBAND_KSYMBOL_GONE)
			FUZZ_CHECK(sideband->map.build_id.size <= OP_BUILD_ID_MAX &&
			           sideband->map.start + sideband->map.size >= sideband->map.start);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct op_cursor in = op_cursor_over(data, size);
	struct op_record record;
	struct choices choices;

	op_cursor_copy(&in, &choices, sizeof(choices));

	const struct perf_event_attr attr = {
		.sample_type = choices.sample_type,
		.read_format = choices.read_format,
		.branch_sample_type = choices.branch_sample_type,
		.sample_regs_user = (uint32_t)choices.regs,
		.sample_regs_intr = choices.regs >> 32,
		.sample_id_all = choices.switches & 1,
		.freq = choices.switches >> 1 & 1,
		.precise_ip = choices.switches >> 2 & 3,
	};

	op_record_id(&attr, in);
	if (op_record_parse(&attr, in, 0, &record))
		check(&record);
	return 0;
}
