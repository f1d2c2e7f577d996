/* POWER's control registers, and Arm. tests/guest/ checks both against the real drivers. */
#include "tests/unit/pmu/counters.h"

#define BIT(n) (UINT64_C(1) << (n))

static void registers_become_the_codes_that_make_them(void **state)
{
	static const struct {
		const char *model;
		uint64_t mmcr1, mmcra;
		uint32_t counter;
		uint64_t config, config1;
	} cases[] = {
		{ "power9", 0x1e000000, 0x80000000000, 0, 0x1001e, 0 },
		{ "power9", 0xe0000000005400, 0x80000000000, 2, 0x3e054, 0 },
		{ "power9", 0xe0, 0x1, 3, 0x401e0, 0 },
		{ "power9", 0xe0, 0x13451, 3, 0x34340401e0, 0 },
		{ "power9", 0xe0, 0x13451, 4, 0x500fa, 0 },
		{ "power9", 0xe0, 0x13451, 5, 0x600f4, 0 },
		{ "power9", BIT(37) | BIT(47) | 0x20000, BIT(42), 1, BIT(50) | 0x220802, 0 },
		{ "power9", 0xe0, BIT(45) | BIT(16), 3, BIT(40) | BIT(29) | 0x400e0, 0 },
		{ "power8", BIT(34) | BIT(46) | 0x20000, BIT(42), 1, 0x520802, 0 },
		{ "power8", UINT64_C(0x21) << 36 | 0x5600, 0, 2, 0x2100030056, 0 },
		{ "power8", 0xe0, BIT(32), 3, BIT(40) | 0x400e0, 0 },
		{ "power10", BIT(45) | 0xe0, BIT(37) | BIT(42), 3, 0x4402e0, 0 },
		{ "power10", 0xe0, UINT64_C(0x240) << 45, 3, 0x400e0, 1024 },
	};
	struct bench *b = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		use_model(b, cases[i].model);
		b->config.system.mmcr1 = cases[i].mmcr1;
		b->config.system.mmcra = cases[i].mmcra;
		assert_int_equal(counter_config(b, cases[i].counter, NULL), cases[i].config);
		assert_int_equal(b->attr->config1, cases[i].config1);
	}
}

/* A digest of what the slots would program; 0 if one is invalid. */
static uint64_t outcome(struct bench *b)
{
	uint64_t digest = 1;

	for (uint32_t counter = 0; counter < 6; counter++) {
		if (evsel_counter(b, counter, NULL) < 0)
			return 0;
		digest = op_hash_mix(digest, op_hash_bytes(b->attr, sizeof(*b->attr)));
	}
	return digest;
}

static void no_bit_is_dropped_in_silence(void **state)
{
	static const struct {
		const char *model;
		uint64_t always; /* of MMCRA: what the driver sets unasked */
	} models[] = { { "power8", BIT(42) },
		       { "power9", BIT(43) },
		       { "power10", BIT(43) | BIT(37) } };
	struct bench *b = *state;
	struct op_system_config *system = &b->config.system;
	uint64_t *const registers[] = { &system->mmcr0, &system->mmcr1, &system->mmcra };

	for (size_t i = 0; i < ARRAY_SIZE(models); i++) {
		use_model(b, models[i].model);
		system->mmcr1 = 0x1e021e02;
		const uint64_t before = outcome(b);

		assert_int_not_equal(before, 0);
		for (size_t r = 0; r < ARRAY_SIZE(registers); r++) {
			for (int bit = 0; bit < 64; bit++) {
				*registers[r] ^= BIT(bit);
				assert_int_equal(outcome(b) == before,
				                 r == 2 && models[i].always & BIT(bit));
				*registers[r] ^= BIT(bit);
			}
		}
	}
}

static void mmcra_joins_an_event_that_leaves_it_room(void **state)
{
	struct bench *b = *state;

	use_model(b, "power9");
	b->config.system.mmcra = 0x13451;
	assert_int_equal(config_of(b, "0x400e0"), 0x34340401e0);
	assert_int_equal(config_of(b, "instructions"), 0x3434000102);
	assert_invalid(b, "mem-stores", "write 0 to mmcra");
	b->config.system.mmcra = 0x7;
	assert_invalid(b, "0x400e0", "RAND_SAMP_MODE");
}

static void the_generation_shows_in_sysfs(void **state)
{
	struct bench *b = *state;

	put_device(b, "cpu", "type 4 format/event config:0-51 format/thresh_sel config:29-31");
	use_model(b, NULL);
	assert_string_equal(op_pmu_cpu_type(b->pmu), "ppc64/power8");
	assert_int_equal(op_pmu_features(b->pmu), OP_PMU_HARDWARE | OP_PMU_MMCR);
	put_device(b, "cpu", "format/sdar_mode config:50-51");
	use_model(b, NULL);
	assert_string_equal(op_pmu_cpu_type(b->pmu), "ppc64/power9");
}

static void big_and_little_cores_both_count(void **state)
{
	struct bench *b = *state;

	put_device(b, "armv8_cortex_a53", "type 8 cpus 0-3 format/event config:0-15");
	put_device(b, "armv8_cortex_a72", "type 9 cpus 4-5 format/event config:0-15");
	put_device(b, "arm_spe_0", "type 10 cpumask 0-5");
	use_model(b, NULL);
	assert_string_equal(op_pmu_cpu_type(b->pmu), "arm/armv8-pmuv3");
	assert_int_equal(config_of(b, "cycles"), 0x11);
	assert_int_equal(b->evsel.attr_count, 2);
	assert_int_equal(op_pmu_setup_cpu(b->pmu, &b->evsel, 3)->attr.type, 8);
	assert_int_equal(op_pmu_setup_cpu(b->pmu, &b->evsel, 4)->attr.type, 9);
	assert_invalid(b, "0x10000", "bit 16");
	assert_invalid(b, "cycles:pp", "no precise sampling");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		BENCH_TEST(registers_become_the_codes_that_make_them),
		BENCH_TEST(no_bit_is_dropped_in_silence),
		BENCH_TEST(mmcra_joins_an_event_that_leaves_it_room),
		BENCH_TEST(the_generation_shows_in_sysfs),
		BENCH_TEST(big_and_little_cores_both_count),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
