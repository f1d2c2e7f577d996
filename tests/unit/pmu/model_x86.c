/* x86 selects, PEBS, hybrid CPUs and IBS, on made-up machines and constructed records. */
#include <inttypes.h>

#include "pmu/models/x86.h"
#include "pmu/pfm.h"
#include "tests/unit/base/sections_rig.h"
#include "tests/unit/pmu/counters.h"

#define SELECT                                                                                     \
	"format/umask config:8-15 format/edge config:18 format/pc config:19 "                      \
	"format/inv config:23 format/cmask config:24-31 "
#define INTEL SELECT "format/event config:0-7 format/ldlat config1:0-15 caps/max_precise 3 "
#define MEMORY_FIELDS (PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC)

static void make_hybrid(struct bench *b)
{
	put_file(b, "devices/system/cpu/modalias",
	         "cpu:type:x86,ven0000fam0006mod0097:feature:,0000");
	put_device(b, "cpu_core",
	           INTEL
	           "type 4 cpus 0-3 caps/pmu_name alderlake_hybrid "
	           "events/mem-loads event=0xcd,umask=0x1,ldlat=3 events/mem-stores "
	           "event=0xcd,umask=0x2 "
	           "events/mem-loads-aux event=0x03,umask=0x82 events/slots event=0x00,umask=0x4");
	put_device(b, "cpu_atom",
	           INTEL "type 10 cpus 4-6 caps/pmu_name alderlake_hybrid "
	                 "events/mem-loads event=0xd0,umask=0x5,ldlat=3 events/mem-stores "
	                 "event=0xd0,umask=0x6");
	use_model(b, NULL);
}

static void make_zen(struct bench *b)
{
	put_file(b, "devices/system/cpu/modalias",
	         "cpu:type:x86,ven0002fam0019mod0001:feature:,0000");
	put_device(b, "cpu", SELECT "type 4 format/event config:0-7,32-35");
	put_device(b, "ibs_fetch", "type 13 format/rand_en config:57");
	put_device(b, "ibs_op", "type 14 format/cnt_ctl config:19");
	use_model(b, NULL);
}

static void each_field_has_its_place(UNUSED void **state)
{
	assert_int_equal(X86_CONFIG(.event = 0xc0, .inv = 1, .cmask = 16), 0x108000c0);
	assert_int_equal(X86_CONFIG(.event = 0x0e, .umask = 0x01, .inv = 1, .cmask = 1), 0x180010e);
	assert_int_equal(X86_CONFIG(.event = 0xb1, .umask = 0x3f, .inv = 1, .cmask = 1), 0x1803fb1);
	assert_int_equal(X86_CONFIG(.event = 0xb1, .umask = 0x01, .inv = 1, .cmask = 1), 0x18001b1);
	assert_int_equal(X86_CONFIG(.usr = 1), 1 << 16);
	assert_int_equal(X86_CONFIG(.os = 1), 1 << 17);
	assert_int_equal(X86_CONFIG(.edge = 1), 1 << 18);
	assert_int_equal(X86_CONFIG(.pc = 1), 1 << 19);
	assert_int_equal(X86_CONFIG(.interrupt = 1), 1 << 20);
	assert_int_equal(X86_CONFIG(.en = 1), 1 << 22);
	assert_int_equal(X86_CONFIG(.event2 = 0xf), UINT64_C(0xf) << 32);
	assert_int_equal(X86_CONFIG(.go = 1), UINT64_C(1) << 40);
	assert_int_equal(X86_CONFIG(.ho = 1), UINT64_C(1) << 41);
}

static void every_spelling_gives_the_same_select(void **state)
{
	struct bench *b = *state;
	uint64_t seed = 3;
	char text[128];

	for (int round = 0; round < 200; round++) {
		const bool amd = round % 2;
		const uint64_t event = 1 + random_below(&seed, amd ? 0xfff : 0xc0);
		const uint64_t umask = 1 + random_below(&seed, 0xff);
		const uint64_t extra = random_next(&seed) & 0xff840000;
		const uint64_t whole = (event & 0xff) | (event >> 8) << 32 | umask << 8 | extra;

		use_model(b, amd ? "amd64_fam19h_zen3" : "hsw");
		snprintf(text, sizeof(text), "r%" PRIx64, whole);
		assert_int_equal(config_of(b, text), whole);
		snprintf(text, sizeof(text), "%" PRIu64, whole);
		if (whole > 0xfff || !amd)
			assert_int_equal(config_of(b, text), whole);
		snprintf(text, sizeof(text),
		         "cpu/event=%" PRIu64 ",umask=%" PRIu64 ",cmask=%" PRIu64 "%s%s/", event,
		         umask, extra >> 24, extra >> 23 & 1 ? ",inv" : "",
		         extra >> 18 & 1 ? ",edge" : "");
		assert_int_equal(config_of(b, text), whole);
		b->counter->unit_mask = umask;
		b->counter->extra = extra;
		snprintf(text, sizeof(text), "0x%" PRIx64, event);
		assert_int_equal(config_of(b, text), whole);
	}
}

static int collect(void *names, const char *name, UNUSED const char *description)
{
	op_text_bytes(names, name, strlen(name) + 1);
	return 0;
}

/* The models' tables must allow every bit that libpfm4, which knows those CPUs too, would set. */
static void every_listed_name_of_libpfm4_is_valid(void **state)
{
	static const char *const models[] = {
		"nhm", "snb", "hsw", "skx", "spr", "amd64_fam10h_barcelona", "amd64_fam19h_zen4"
	};
	struct bench *b = *state;

#ifndef __x86_64__
	print_message("libpfm4 has x86 tables only on x86\n");
	skip();
#endif
	for (size_t i = 0; i < ARRAY_SIZE(models); i++) {
		AUTO_TEXT struct op_text names = { 0 };

		use_model(b, models[i]);
		assert_int_equal(op_pfm_each(b->pmu, collect, &names), 0);
		assert_true(names.size > 1000);
		for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1)
			config_of(b, names.data + at);
	}
}

static void the_kernels_bits_become_its_switches(void **state)
{
	struct bench *b = *state;

	make_zen(b);
	assert_int_equal(config_of(b, "0x510076"), 0x76);
	assert_true(b->attr->exclude_kernel && !b->attr->exclude_user);
	assert_int_equal(config_of(b, "r20076"), 0x76);
	assert_true(!b->attr->exclude_kernel && b->attr->exclude_user);
	assert_int_equal(config_of(b, "0x10000000076"), 0x76);
	assert_true(b->attr->exclude_host && !b->attr->exclude_guest);
	assert_int_equal(config_of(b, "0x20000000076"), 0x76);
	assert_true(!b->attr->exclude_host && b->attr->exclude_guest);
	assert_invalid(b, "0x80076", "pc (bit 19)");
	assert_invalid(b, "0x200076", "bit 21");
	assert_invalid(b, "0", "no event is chosen");
	b->counter->user = false;
	assert_invalid(b, "0x10076", "both modes");
}

static void a_hybrid_counts_on_both_types_of_core(void **state)
{
	struct bench *b = *state;

	make_hybrid(b);
	assert_string_equal(b->counter->event, "cycles");
	config_of(b, "instructions");
	assert_int_equal(op_pmu_setup_cpu(b->pmu, &b->evsel, 3)->attr.config, 0x400000001);
	assert_int_equal(op_pmu_setup_cpu(b->pmu, &b->evsel, 4)->attr.config, 0xa00000001);
	config_of(b, "cpu/event=0xc0/");
	assert_int_equal(op_pmu_setup_cpu(b->pmu, &b->evsel, 0)->attr.type, 4);
	assert_int_equal(op_pmu_setup_cpu(b->pmu, &b->evsel, 6)->attr.type, 10);
	assert_null(op_pmu_setup_cpu(b->pmu, &b->evsel, 7));
	put_device(b, "cpu_atom", "cpus 4-7");
	assert_int_equal(op_pmu_setup_cpu(b->pmu, &b->evsel, 7)->attr.type, 10);

	config_of(b, "cpu_core/event=0xc0/");
	assert_non_null(op_pmu_setup_cpu(b->pmu, &b->evsel, 0));
	assert_null(op_pmu_setup_cpu(b->pmu, &b->evsel, 4));
	assert_int_equal(config_of(b, "slots"), 0x400);
	assert_int_equal(b->evsel.attr_count, 1);
	assert_refused(b, "cpu_core/evnt=1/", "did you mean 'event'?");
}

static void loads_get_the_leader_only_where_the_kernel_lists_it(void **state)
{
	struct bench *b = *state;

	make_hybrid(b);
	b->counter->precise = 2;
	b->counter->config1 = 30;
	b->counter->kernel = false;
	config_of(b, "mem-loads");
	const struct op_evsel_attr *big = op_pmu_setup_cpu(b->pmu, &b->evsel, 0);
	const struct op_evsel_attr *small = op_pmu_setup_cpu(b->pmu, &b->evsel, 4);

	assert_int_equal(big->attr.config, 0x01cd);
	assert_true(big->has_leader && big->leader.exclude_kernel && !big->leader.sample_period);
	assert_int_equal(big->leader.config, 0x8203);
	assert_int_equal(small->attr.config, 0x05d0);
	assert_false(small->has_leader);
	assert_int_equal(big->attr.config1, 30);
	assert_int_equal(small->attr.config1, 30);
	assert_int_equal(small->attr.sample_type & MEMORY_FIELDS, MEMORY_FIELDS);
	assert_invalid(b, "cpu/mem-loads,ldlat=64/", "sets config1 itself");
	b->counter->config1 = 0;
	config_of(b, "mem-stores");
	assert_int_equal(op_pmu_setup_cpu(b->pmu, &b->evsel, 0)->attr.config, 0x02cd);
	assert_false(op_pmu_setup_cpu(b->pmu, &b->evsel, 0)->has_leader);
	assert_int_equal(op_pmu_setup_cpu(b->pmu, &b->evsel, 4)->attr.config, 0x06d0);

	put_device(b, "cpu_atom", "caps/max_precise 0");
	assert_invalid(b, "cycles", "no PEBS");
}

static void the_kernels_word_on_the_source_stands(void **state)
{
	const uint64_t source = PERF_MEM_S(OP, STORE) | PERF_MEM_S(LVL, L1) | PERF_MEM_S(LVL, MISS);
	struct op_sample sample = { .sections = ACCESS(0x1000, 0, source, true) };
	struct bench *b = *state;

	use_model(b, "hsw");
	config_of(b, "mem-stores");
	assert_true(op_pmu_handle_sample(b->pmu, &b->evsel, (struct op_cursor){ 0 }, &sample));
	assert_int_equal(sample.flags, 0);
	assert_access(sample.sections, (struct op_memory_access){ 0x1000, 0, source, true });
}

static bool handle_ibs(struct bench *b, uint32_t caps, const uint64_t *registers, size_t count,
                       struct op_sample *sample)
{
	AUTO_TEXT struct op_text raw = { 0 };

	sample->sections = no_sections();
	op_text_bytes(&raw, &caps, sizeof(caps));
	op_text_bytes(&raw, registers, count * sizeof(*registers));
	return op_pmu_handle_sample(b->pmu, &b->evsel, op_cursor_over(raw.data, raw.size), sample);
}

static void ibs_fetches_come_in_the_original_order(void **state)
{
	const uint64_t raw[] = { 0xc0117201, 0x401000, 0x7001000, 0xe47e11ded };
	const uint64_t ordered[] = { 0x401000, 0xc0117201, 0x7001000 };
	struct bench *b = *state;

	make_zen(b);
	b->config.system.ibs_fetch.rand_enable = true;
	assert_int_equal(counter_config(b, OP_COUNTER_IBS_FETCH, NULL), UINT64_C(1) << 57);
	assert_int_equal(b->attr->type, 13);
	assert_int_equal(b->attr->sample_period, 250000);
	for (size_t count = 0; count <= ARRAY_SIZE(raw); count++) {
		struct op_sample sample = { 0 };

		assert_true(handle_ibs(b, 0x3ff, raw, count, &sample));
		assert_int_equal(op_sections_types(sample.sections),
		                 count >= 3 ? OP_SECTION_BIT(OP_SECTION_IBS) : 0);
		assert_int_equal(op_ibs_registers_of(sample.sections).count, count >= 3 ? 3 : 0);
		assert_memory_equal(op_sections_find(sample.sections, OP_SECTION_IBS).data, ordered,
		                    op_ibs_registers_of(sample.sections).count * sizeof(*raw));
	}
}

static void ibs_ops_come_in_the_original_order(void **state)
{
	const uint64_t missed_load = UINT64_C(211) << 32 | 1 << 17 | 1 << 7 | 1;
	uint64_t raw[] = {
		0x60000, 0x401000, 0x22, 0x33, missed_load, 0x7ffd0000, 0x9000, 0x402000
	};
	struct op_sample sample = { 0 };
	struct bench *b = *state;

	make_zen(b);
	b->config.system.ibs_op.dispatched_ops = true;
	assert_int_equal(counter_config(b, OP_COUNTER_IBS_OP, NULL), 1 << 19);
	assert_true(handle_ibs(b, 0x3f, raw, 8, &sample));
	assert_int_equal(op_ibs_registers_of(sample.sections).count, 6);
	assert_memory_equal(op_sections_find(sample.sections, OP_SECTION_IBS).data, raw + 1,
	                    6 * sizeof(*raw));
	assert_int_equal(op_memory_access_of(sample.sections).addr, 0x7ffd0000);
	assert_int_equal(op_memory_access_of(sample.sections).weight, 211);

	b->config.system.ibs_op.branch_target = true;
	counter_config(b, OP_COUNTER_IBS_OP, NULL);
	raw[4] = 0;
	assert_true(handle_ibs(b, 0x3f, raw, 8, &sample));
	assert_int_equal(op_ibs_registers_of(sample.sections).count, 7);
	assert_int_equal(op_ibs_registers_of(sample.sections).values[6], 0x402000);
	assert_int_equal(op_sections_types(sample.sections), OP_SECTION_BIT(OP_SECTION_IBS));
	/* Without that capability, an eighth register is another one. */
	assert_true(handle_ibs(b, 0x41f, raw, 8, &sample));
	assert_int_equal(op_ibs_registers_of(sample.sections).values[6], 0);
}

static void ibs_modes_are_filtered_here_unless_the_kernel_can(void **state)
{
	const uint64_t raw[7] = { 0 };
	struct op_sample in_kernel = { .flags = OP_SAMPLE_KERNEL };
	struct op_sample in_user = { 0 };
	struct bench *b = *state;

	make_zen(b);
	b->config.system.enable_kernel = false;
	for (int precise_cycles = 0; precise_cycles < 2; precise_cycles++) {
		config_of(b, precise_cycles ? "cycles:pp" : "ibs_op//");
		assert_false(b->attr->exclude_kernel || b->attr->exclude_hv ||
		             b->attr->exclude_guest);
		assert_false(handle_ibs(b, 0, raw, 7, &in_kernel));
		assert_true(handle_ibs(b, 0, raw, 7, &in_user));
	}
	assert_invalid(b, "instructions:p", "only cycles, 0x76 and 0xc1");
	assert_invalid(b, "cycles:ppp", "highest precision is 2");
	put_device(b, "ibs_op", "format/swfilt config2:0");
	counter_config(b, OP_COUNTER_IBS_OP, NULL);
	assert_true(b->attr->exclude_kernel && b->attr->config2 == 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_field_has_its_place),
		BENCH_TEST(every_spelling_gives_the_same_select),
		BENCH_TEST(every_listed_name_of_libpfm4_is_valid),
		BENCH_TEST(the_kernels_bits_become_its_switches),
		BENCH_TEST(a_hybrid_counts_on_both_types_of_core),
		BENCH_TEST(loads_get_the_leader_only_where_the_kernel_lists_it),
		BENCH_TEST(the_kernels_word_on_the_source_stands),
		BENCH_TEST(ibs_fetches_come_in_the_original_order),
		BENCH_TEST(ibs_ops_come_in_the_original_order),
		BENCH_TEST(ibs_modes_are_filtered_here_unless_the_kernel_can),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
