/* AMD's instruction-based sampling: a fetch unit and an op unit, each a PMU of its own. */
#include <inttypes.h>
#include <stdio.h>

#include "pmu/models/x86.h"

enum {
	PERIOD_STEP = 16,
	MIN_PERIOD = 144,
	CAP_BRANCH_TARGET = 1 << 5,
};

/* The registers of a raw sample, in the kernel's order. */
enum {
	FETCH_CONTROL,
	FETCH_LINEAR,
	FETCH_PHYSICAL,
	FETCH_REGISTERS
};
enum {
	UOP_CONTROL,
	UOP_RIP,
	UOP_DATA,
	UOP_DATA2,
	UOP_DATA3,
	UOP_LINEAR,
	UOP_PHYSICAL,
	UOP_REGISTERS,
	UOP_BRANCH_TARGET = UOP_REGISTERS,
};

enum {
	DATA3_LOAD = 1 << 0,
	DATA3_STORE = 1 << 1,
	DATA3_MISS = 1 << 7,
	DATA3_LINEAR_VALID = 1 << 17,
	DATA3_LATENCY_SHIFT = 32,
};

int op_ibs_as_counter(const struct op_pmu *pmu, const struct op_system_config *system,
                      uint32_t counter, struct op_counter_config *setting, struct op_error *err)
{
	const bool fetch = counter == OP_COUNTER_IBS_FETCH;
	const struct op_ibs_config *ibs = fetch ? &system->ibs_fetch : &system->ibs_op;

	if (!(pmu->features & (fetch ? OP_PMU_IBS_FETCH : OP_PMU_IBS_OP)))
		return op_fail(err, EOPNOTSUPP, "this machine has no IBS; use cpu-clock or cycles");
	*setting = (struct op_counter_config){
		.count = { ibs->max_count ? OP_COUNT_PERIOD : OP_COUNT_ONLY, ibs->max_count },
		.kernel = pmu->kernel_permitted,
		.user = true,
	};
	if (fetch)
		snprintf(setting->event, sizeof(setting->event), "ibs_fetch/%s/",
		         ibs->rand_enable ? "rand_en" : "");
	else
		snprintf(setting->event, sizeof(setting->event), "ibs_op/%s/",
		         ibs->dispatched_ops ? "cnt_ctl" : "");
	return 0;
}

int op_ibs_prepare(struct op_setup *setup, const struct op_device *unit, struct op_error *err)
{
	const struct op_count count = setup->evsel->count;
	struct perf_event_attr *attr = &setup->pmu_attr->attr;
	struct op_field filter;

	if (count.kind != OP_COUNT_RATE && (count.value % PERIOD_STEP || count.value < MIN_PERIOD))
		return op_fail(
			err, EINVAL,
			"IBS samples every multiple of %d, from %d on; write %" PRIu64 " to %s",
			PERIOD_STEP, MIN_PERIOD,
			MAX(count.value - count.value % PERIOD_STEP, MIN_PERIOD),
			setup->evsel->counter < OP_NUMBERED_COUNTERS ? "count" : "max_count");
	/* The unit takes every mode. Newer kernels filter when asked, and older ones refuse to. */
	attr->exclude_guest = attr->exclude_host = 0;
	setup->filters_modes = (setup->evsel->kernel && setup->evsel->user) ||
	                       op_device_field(setup->pmu, unit, "swfilt", &filter) < 0;
	if (!setup->filters_modes)
		op_field_set(filter, 1, attr);
	setup->evsel->whole_cpus_only = !setup->pmu->ibs_follows_tasks;
	return 0;
}

static int setup_ibs(struct op_setup *setup, struct op_error *err)
{
	const struct op_device *unit = &setup->event->device;
	struct perf_event_attr *attr = &setup->pmu_attr->attr;
	int result = op_setup_unmasked(setup, err);

	if (result < 0 || (result = op_setup_check_bits(setup, err)) < 0)
		return result;
	attr->sample_type |= PERF_SAMPLE_RAW;
	if (strcmp(unit->name, "ibs_op") == 0)
		attr->sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC;
	setup->evsel->branch_target =
		setup->evsel->counter == OP_COUNTER_IBS_OP && setup->system->ibs_op.branch_target;
	return op_ibs_prepare(setup, unit, err);
}

/* Kernels before 6.1 leave a sample's address and latency to be read from the registers. */
static void take_access(const uint64_t *registers, struct op_sample *sample)
{
	const uint64_t data3 = registers[UOP_DATA3];

	if (!(data3 & (DATA3_LOAD | DATA3_STORE))) {
		op_sections_remove(sample->sections, OP_SECTION_MEMORY);
		return;
	}
	struct op_memory_access access = op_memory_access_of(sample->sections);

	if (!access.addr && data3 & DATA3_LINEAR_VALID)
		access.addr = registers[UOP_LINEAR];
	if (!access.weight && data3 & DATA3_LOAD && data3 & DATA3_MISS)
		access.weight = data3 >> DATA3_LATENCY_SHIFT & UINT16_MAX;
	op_sections_set_memory_access(sample->sections, &access);
}

static void add_registers(struct op_sample *sample, const uint64_t *registers, size_t count)
{
	void *data = op_sections_add(sample->sections, OP_SECTION_IBS, count * sizeof(*registers));

	if (data)
		memcpy(data, registers, count * sizeof(*registers));
}

static bool handle_ibs_sample(const struct op_evsel *evsel, struct op_cursor raw,
                              struct op_sample *sample)
{
	const uint32_t caps = op_cursor_u32(&raw);
	/* Only its size tells a recording's op sample from a fetch. */
	const size_t count = raw.left / sizeof(uint64_t);
	uint64_t registers[UOP_BRANCH_TARGET + 1];

	for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
		registers[i] = op_cursor_u64(&raw);
	if (count >= UOP_REGISTERS) {
		if (!(caps & CAP_BRANCH_TARGET))
			registers[UOP_BRANCH_TARGET] = 0;
		take_access(registers, sample);
		add_registers(sample, &registers[UOP_RIP],
		              (evsel->branch_target ? UOP_BRANCH_TARGET + 1 : UOP_REGISTERS) -
		                      UOP_RIP);
	} else if (count >= FETCH_REGISTERS) {
		const uint64_t ordered[] = { registers[FETCH_LINEAR], registers[FETCH_CONTROL],
			                     registers[FETCH_PHYSICAL] };

		add_registers(sample, ordered, ARRAY_SIZE(ordered));
	}
	sample->flags |= OP_SAMPLE_PRECISE;
	return op_model_handle_sample(evsel, raw, sample);
}

const struct op_model op_model_ibs = {
	.counter_count = op_model_all_counters,
	.setup_counter = setup_ibs,
	OP_MODEL_THROUGH_PERF,
	.handle_sample = handle_ibs_sample,
	.describe = op_model_describe_fields,
};
