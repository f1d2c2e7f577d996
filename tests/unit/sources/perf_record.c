#include <sys/mman.h>

#include "tests/unit/base/sections_rig.h"
#include "tests/unit/sources/records.h"
#include "tests/unit/unit.h"

enum {
	RING_CPU = 9,
	ALL_FIELDS = PERF_SAMPLE_WEIGHT_STRUCT - 1,
};

static const struct perf_event_attr tracking = {
	.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
	               PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU,
	.sample_id_all = 1,
};

static struct perf_event_attr sampling(uint64_t type)
{
	return (struct perf_event_attr){
		.sample_type = type,
		.sample_period = 77,
		.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID | PERF_FORMAT_LOST |
		               PERF_FORMAT_TOTAL_TIME_RUNNING,
		.branch_sample_type = PERF_SAMPLE_BRANCH_HW_INDEX,
		.sample_regs_user = 0x105,
		.sample_regs_intr = 0x3,
	};
}

static struct op_cursor build_sample(struct builder *out, uint64_t type, uint16_t misc)
{
	static const struct {
		uint64_t field;
		size_t count;
		uint64_t words[8];
	} fields[] = {
		{ PERF_SAMPLE_IDENTIFIER, 1, { 500 } },
		{ PERF_SAMPLE_IP, 1, { 0x401000 } },
		{ PERF_SAMPLE_TID, 1, { 11 | UINT64_C(12) << 32 } },
		{ PERF_SAMPLE_TIME, 1, { 1000 } },
		{ PERF_SAMPLE_ADDR, 1, { 0xadd } },
		{ PERF_SAMPLE_ID, 1, { 500 } },
		{ PERF_SAMPLE_STREAM_ID, 1, { 501 } },
		{ PERF_SAMPLE_CPU, 1, { 3 } },
		{ PERF_SAMPLE_PERIOD, 1, { 42 } },
		{ PERF_SAMPLE_READ, 8, { 2, 9, 1, 500, 0, 2, 502, 0 } },
		{ PERF_SAMPLE_CALLCHAIN, 3, { 2, PERF_CONTEXT_USER, 0x401000 } },
		{ PERF_SAMPLE_RAW, 2, { 12, 0xabc } },
		{ PERF_SAMPLE_BRANCH_STACK, 5, { 1, 0, 1, 2, 3 } },
		{ PERF_SAMPLE_REGS_USER, 4, { PERF_SAMPLE_REGS_ABI_64, 21, 22, 23 } },
		{ PERF_SAMPLE_STACK_USER, 4, { 16, 0x51, 0x52, 8 } },
		{ PERF_SAMPLE_WEIGHT_TYPE, 1, { 0x500000046 } },
		{ PERF_SAMPLE_DATA_SRC, 1, { 0x68100142 } },
		{ PERF_SAMPLE_TRANSACTION, 1, { 6 } },
		{ PERF_SAMPLE_REGS_INTR, 3, { PERF_SAMPLE_REGS_ABI_64, 31, 32 } },
		{ PERF_SAMPLE_PHYS_ADDR, 1, { 0xf00 } },
		{ PERF_SAMPLE_CGROUP, 1, { 88 } },
		{ PERF_SAMPLE_DATA_PAGE_SIZE, 1, { 4096 } },
		{ PERF_SAMPLE_CODE_PAGE_SIZE, 1, { 4096 } },
		{ PERF_SAMPLE_AUX, 2, { 8, 1 } },
	};

	out->size = 0;
	begin_record(out, PERF_RECORD_SAMPLE, misc);
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (type & fields[i].field)
			put_bytes(out, fields[i].words, fields[i].count * sizeof(uint64_t));
	return end_record(out);
}

static struct op_record parse(const struct perf_event_attr *attr, struct op_cursor bytes,
                              enum op_record_kind kind)
{
	static struct op_record record; /* the sections of the copy returned point into it */

	memset(&record, 0xa5, offsetof(struct op_record, section_buffer) + KIB);
	assert_true(op_record_parse(attr, bytes, RING_CPU, &record));
	assert_int_equal(record.kind, kind);
	return record;
}

static void check_capture(const struct op_capture *capture, uint64_t type)
{
	assert_int_equal(capture->chain_count, type & PERF_SAMPLE_CALLCHAIN ? 2 : 0);
	if (capture->chain_count)
		assert_int_equal(capture->chain[1], 0x401000);
	assert_int_equal(capture->reg_count, type & PERF_SAMPLE_REGS_USER ? 3 : 0);
	if (capture->reg_count)
		assert_int_equal(capture->regs[2], 23);
	assert_int_equal(capture->stack_size, type & PERF_SAMPLE_STACK_USER ? 8 : 0);
	if (capture->stack_size)
		assert_int_equal(capture->stack[0], 0x51);
}

static void check_sections(const struct op_sample *sample, uint64_t type)
{
	const struct op_memory_access access = {
		.addr = type & PERF_SAMPLE_ADDR ? 0xadd : 0,
		.weight = type & PERF_SAMPLE_WEIGHT ? 0x500000046 : 0,
		.data_src = type & PERF_SAMPLE_DATA_SRC ? 0x68100142 : 0,
		.has_data_src = (type & PERF_SAMPLE_DATA_SRC) != 0,
	};

	assert_int_equal(sample->flags, 0);
	assert_int_equal(op_sections_types(sample->sections) & ~OP_SECTION_BIT(OP_SECTION_BRANCHES),
	                 access.addr || access.weight || access.data_src
	                         ? OP_SECTION_BIT(OP_SECTION_MEMORY)
	                         : 0);
	assert_access(sample->sections, access);
	assert_int_equal(op_sections_find(sample->sections, OP_SECTION_BRANCHES).size != 0,
	                 (type & PERF_SAMPLE_BRANCH_STACK) != 0);
}

static void check_fields(uint64_t type)
{
	static struct builder out;
	const struct perf_event_attr attr = sampling(type);
	const struct op_cursor bytes = build_sample(&out, type, PERF_RECORD_MISC_USER);
	const struct op_record record = parse(&attr, bytes, OP_RECORD_SAMPLE);
	const struct op_sample *sample = &record.sample;

	assert_int_equal(sample->pc, type & PERF_SAMPLE_IP ? 0x401000 : 0);
	assert_int_equal(sample->pid, type & PERF_SAMPLE_TID ? 11 : OP_NO_TASK);
	assert_int_equal(sample->tid, type & PERF_SAMPLE_TID ? 12 : OP_NO_TASK);
	assert_int_equal(sample->time, type & PERF_SAMPLE_TIME ? 1000 : 0);
	assert_int_equal(sample->cpu, type & PERF_SAMPLE_CPU ? 3 : RING_CPU);
	assert_int_equal(sample->period, type & PERF_SAMPLE_PERIOD ? 42 : 77);
	assert_int_equal(sample->cgroup, type & PERF_SAMPLE_CGROUP ? 88 : 0);
	assert_int_equal(record.raw.left, type & PERF_SAMPLE_RAW ? 12 : 0);
	assert_int_equal(op_record_id(&attr, bytes),
	                 type & (PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER) ? 500 : 0);
	check_capture(&sample->capture, type);
	check_sections(sample, type);
}

static void any_set_of_fields_is_read(void **state UNUSED)
{
	uint64_t random = 1;

	check_fields(0);
	check_fields(ALL_FIELDS);
	for (int i = 0; i < 20000; i++) {
		random = random * 6364136223846793005 + 1442695040888963407;
		check_fields(random >> 32 & ALL_FIELDS);
	}
}

static void flags_and_latency(void **state UNUSED)
{
	static struct builder out;
	const uint64_t type = PERF_SAMPLE_PERIOD | PERF_SAMPLE_WEIGHT_STRUCT;
	const struct perf_event_attr attr = { .sample_type = type, .freq = 1, .precise_ip = 2 };
	const struct op_record record =
		parse(&attr,
	              build_sample(&out, type, PERF_RECORD_MISC_KERNEL | PERF_RECORD_MISC_EXACT_IP),
	              OP_RECORD_SAMPLE);

	assert_int_equal(record.sample.flags,
	                 OP_SAMPLE_KERNEL | OP_SAMPLE_PERIOD | OP_SAMPLE_PRECISE | OP_SAMPLE_EXACT);
	assert_int_equal(op_memory_access_of(record.sample.sections).weight, 0x46);
}

static void kernel_threads_have_no_user_state(void **state UNUSED)
{
	static struct builder out;
	const struct perf_event_attr attr =
		sampling(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER | PERF_SAMPLE_CGROUP);

	begin_record(&out, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL);
	PUT_WORDS(&out, PERF_SAMPLE_REGS_ABI_NONE, 0, 88);

	const struct op_record record = parse(&attr, end_record(&out), OP_RECORD_SAMPLE);

	check_capture(&record.sample.capture, 0);
	assert_int_equal(record.sample.cgroup, 88);
}

static void malformed_samples_are_refused(void **state UNUSED)
{
	static const struct {
		uint64_t type;
		uint64_t words[3];
	} cases[] = {
		{ PERF_SAMPLE_CALLCHAIN, { 3 } },
		{ PERF_SAMPLE_CALLCHAIN, { UINT64_C(1) << 61 } },
		{ PERF_SAMPLE_READ, { UINT64_MAX } },
		{ PERF_SAMPLE_RAW, { 8 } },
		{ PERF_SAMPLE_BRANCH_STACK, { 1 } },
		{ PERF_SAMPLE_STACK_USER, { 8, 0, 16 } },
	};
	static struct builder out;
	struct op_record record;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct perf_event_attr attr = sampling(cases[i].type);

		begin_record(&out, PERF_RECORD_SAMPLE, 0);
		put_bytes(&out, cases[i].words, sizeof(cases[i].words));
		assert_false(op_record_parse(&attr, end_record(&out), 0, &record));
	}

	const struct perf_event_attr attr =
		sampling(ALL_FIELDS & (2 * PERF_SAMPLE_CGROUP - 1) & ~(uint64_t)PERF_SAMPLE_AUX);
	const struct op_cursor whole = build_sample(&out, attr.sample_type, 0);

	while (out.size--) {
		assert_false(
			op_record_parse(&attr, op_cursor_over(whole.at, out.size), 0, &record));
		assert_false(op_record_parse(&attr, end_record(&out), 0, &record));
	}
}

/* Ends the open record with a trailer, and checks what that says. */
static struct op_record finish(struct builder *out, enum op_record_kind kind)
{
	PUT_HALVES(out, 31, 32);
	PUT_WORDS(out, 2000, 600, 601);
	PUT_HALVES(out, 4, 0);

	const struct op_record record = parse(&tracking, end_record(out), kind);

	assert_int_equal(op_record_id(&tracking, end_record(out)), 600);
	assert_int_equal(record.time, 2000);
	assert_int_equal(record.cpu, 4);
	return record;
}

static struct op_sideband finish_sideband(struct builder *out, enum op_sideband_kind kind,
                                          uint32_t pid, const char *name)
{
	const struct op_sideband sideband = finish(out, OP_RECORD_SIDEBAND).sideband;

	assert_int_equal(sideband.kind, kind);
	assert_int_equal(sideband.time, 2000);
	assert_int_equal(sideband.cpu, 4);
	assert_int_equal(sideband.pid, pid);
	assert_int_equal(sideband.tid, pid + 1);
	assert_string_equal(sideband.name, name);
	return sideband;
}

static void begin_map(struct builder *out, uint32_t type, uint16_t misc)
{
	begin_record(out, type, misc);
	PUT_HALVES(out, 11, 12);
	PUT_WORDS(out, 0x400000, 0x2000, 0x1000);
}

static void mappings(void **state UNUSED)
{
	static const uint8_t identity[24] = { 3, 0, 0, 0, 0xb1, 0xb2, 0xb3, 0xff };
	static struct builder out;
	struct op_mmap map;

	begin_map(&out, PERF_RECORD_MMAP, PERF_RECORD_MISC_USER);
	put_name(&out, "/bin/old");
	map = finish_sideband(&out, OP_MMAP, 11, "/bin/old").map;
	assert_true(map.start == 0x400000 && map.size == 0x2000 && map.offset == 0x1000);
	assert_true(map.executable && !map.inode && !map.build_id.size);

	begin_map(&out, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER | PERF_RECORD_MISC_MMAP_DATA);
	PUT_HALVES(&out, 8, 1);
	PUT_WORDS(&out, 1234, 5);
	PUT_HALVES(&out, PROT_READ, MAP_PRIVATE);
	put_name(&out, "/data");
	map = finish_sideband(&out, OP_MMAP, 11, "/data").map;
	assert_true(map.major == 8 && map.minor == 1 && map.inode == 1234 && map.generation == 5);
	assert_false(map.executable);

	/* As Linux 3.10 wrote it, without protection and flags. */
	begin_map(&out, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER);
	PUT_HALVES(&out, 8, 1);
	PUT_WORDS(&out, 1234, 5);
	put_name(&out, "//anon");
	map = finish_sideband(&out, OP_MMAP, 11, "//anon").map;
	assert_true(map.executable && map.inode == 1234);

	begin_map(&out, PERF_RECORD_MMAP2,
	          PERF_RECORD_MISC_KERNEL | PERF_RECORD_MISC_MMAP_BUILD_ID);
	put_bytes(&out, identity, sizeof(identity));
	PUT_HALVES(&out, 0, 0);
	put_name(&out, "[ext4]");
	map = finish_sideband(&out, OP_SIDEBAND_KERNEL_MAP, 11, "[ext4]").map;
	assert_memory_equal(&map.build_id, (&(struct op_build_id){ 3, { 0xb1, 0xb2, 0xb3 } }),
	                    sizeof(map.build_id));
	assert_true(map.executable && !map.inode);

	out.bytes[out.record + 40] = OP_BUILD_ID_MAX + 1;
	assert_false(op_record_parse(&tracking, end_record(&out), 0, &(struct op_record){ 0 }));
}

static void tasks(void **state UNUSED)
{
	static struct builder out;

	for (int other = 0; other < 2; other++) {
		begin_record(&out, PERF_RECORD_COMM, other ? PERF_RECORD_MISC_COMM_EXEC : 0);
		PUT_HALVES(&out, 11, 12);
		put_name(&out, "a b");
		finish_sideband(&out, other ? OP_SIDEBAND_EXEC : OP_SIDEBAND_COMM, 11, "a b");

		begin_record(&out, other ? PERF_RECORD_EXIT : PERF_RECORD_FORK, 0);
		PUT_HALVES(&out, 11, 1, 12, 2);
		PUT_WORDS(&out, 1999);

		const struct op_sideband sideband =
			finish_sideband(&out, other ? OP_SIDEBAND_EXIT : OP_SIDEBAND_FORK, 11, "");

		assert_true(sideband.parent.pid == 1 && sideband.parent.tid == 2);
	}
	begin_record(&out, PERF_RECORD_SWITCH, 0);
	finish_sideband(&out, OP_SIDEBAND_SWITCH_IN, 31, "");
	begin_record(&out, PERF_RECORD_SWITCH, PERF_RECORD_MISC_SWITCH_OUT);
	finish_sideband(&out, OP_SIDEBAND_SWITCH_OUT, 31, "");
	begin_record(&out, PERF_RECORD_SWITCH_CPU_WIDE,
	             PERF_RECORD_MISC_SWITCH_OUT | PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
	PUT_HALVES(&out, 7, 8);
	finish_sideband(&out, OP_SIDEBAND_PREEMPTED, 31, "");
}

static void kernel_symbols_and_cgroups(void **state UNUSED)
{
	static struct builder out;

	for (uint16_t gone = 0; gone < 2; gone++) {
		begin_record(&out, PERF_RECORD_KSYMBOL, 0);
		PUT_WORDS(&out, 0xffffffffc0000000);
		PUT_HALVES(&out, 96);
		put_bytes(&out, (const uint16_t[]){ PERF_RECORD_KSYMBOL_TYPE_BPF, gone }, 4);
		put_name(&out, "bpf_prog_x");

		const struct op_sideband sideband =
			finish_sideband(&out, gone ? OP_SIDEBAND_KSYMBOL_GONE : OP_SIDEBAND_KSYMBOL,
		                        31, "bpf_prog_x");

		assert_true(sideband.map.start == 0xffffffffc0000000 && sideband.map.size == 96);
	}
	begin_record(&out, PERF_RECORD_CGROUP, 0);
	PUT_WORDS(&out, 88);
	put_name(&out, "/a.slice");
	assert_int_equal(finish_sideband(&out, OP_SIDEBAND_CGROUP, 31, "/a.slice").cgroup, 88);
}

static void losses_and_throttling(void **state UNUSED)
{
	static struct builder out;

	begin_record(&out, PERF_RECORD_LOST, 0);
	PUT_WORDS(&out, 600, 17);
	assert_int_equal(finish(&out, OP_RECORD_LOST).lost, 17);
	begin_record(&out, PERF_RECORD_LOST_SAMPLES, 0);
	PUT_WORDS(&out, 18);
	assert_int_equal(finish(&out, OP_RECORD_LOST_SAMPLES).lost, 18);
	begin_record(&out, PERF_RECORD_THROTTLE, 0);
	PUT_WORDS(&out, 1999, 600, 601);
	finish(&out, OP_RECORD_THROTTLE);
	begin_record(&out, PERF_RECORD_UNTHROTTLE, 0);
	PUT_WORDS(&out, 1999, 600, 601);
	finish(&out, OP_RECORD_UNTHROTTLE);
	begin_record(&out, PERF_RECORD_TEXT_POKE, 0);
	finish(&out, OP_RECORD_OTHER);
}

static void records_without_a_trailer(void **state UNUSED)
{
	static struct builder out;
	const struct perf_event_attr old = { .sample_type = tracking.sample_type };

	begin_record(&out, PERF_RECORD_FORK, 0);
	PUT_HALVES(&out, 11, 1, 12, 2);
	PUT_WORDS(&out, 1999);

	const struct op_sideband sideband =
		parse(&old, end_record(&out), OP_RECORD_SIDEBAND).sideband;

	assert_true(sideband.time == 1999 && sideband.cpu == RING_CPU && sideband.tid == 12);
	assert_int_equal(op_record_id(&old, end_record(&out)), 0);
	assert_false(op_record_parse(&tracking, end_record(&out), 0, &(struct op_record){ 0 }));

	begin_record(&out, PERF_RECORD_COMM, 0);
	PUT_HALVES(&out, 11, 12);
	put_bytes(&out, "no NUL..", 8);
	assert_false(op_record_parse(&old, end_record(&out), 0, &(struct op_record){ 0 }));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_set_of_fields_is_read),
		cmocka_unit_test(flags_and_latency),
		cmocka_unit_test(kernel_threads_have_no_user_state),
		cmocka_unit_test(malformed_samples_are_refused),
		cmocka_unit_test(mappings),
		cmocka_unit_test(tasks),
		cmocka_unit_test(kernel_symbols_and_cgroups),
		cmocka_unit_test(losses_and_throttling),
		cmocka_unit_test(records_without_a_trailer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
