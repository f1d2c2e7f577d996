/*
 * AMD's cores. They have no precise counters; the kernel forwards two precise events to the IBS op
 * unit.
 */
#include "pmu/models/x86.h"

enum {
	MAX_PRECISE = 2
};

static bool goes_to_ibs(const struct perf_event_attr *attr)
{
	if (op_event_is_generic(attr))
		return attr->type == PERF_TYPE_HARDWARE && attr->config == PERF_COUNT_HW_CPU_CYCLES;
	return attr->config == X86_CONFIG(.event = 0x76) ||
	       attr->config == X86_CONFIG(.event = 0xc1);
}

static int setup_amd(struct op_setup *setup, struct op_error *err)
{
	struct perf_event_attr *attr = &setup->pmu_attr->attr;
	struct op_device unit;
	int result = op_x86_setup_select(setup, err);

	if (result < 0 || !setup->precise)
		return result;
	if (!op_evsel_samples(setup->evsel))
		return op_setup_not_precise(setup, "with a count of 0 there are no samples", err);
	if (!(setup->pmu->features & OP_PMU_IBS_OP))
		return op_setup_not_precise(setup, "that takes IBS, which this machine lacks", err);
	if (!goes_to_ibs(attr))
		return op_setup_not_precise(setup, "on AMD only cycles, 0x76 and 0xc1 can", err);
	if (setup->precise > MAX_PRECISE && setup->precise != OP_PRECISE_MAX)
		return op_fail(err, EOPNOTSUPP,
		               "this CPU's highest precision is %d; write that or max to precise",
		               MAX_PRECISE);
	result = op_pmu_find_device(setup->pmu, "ibs_op", &unit);
	if (result < 0)
		return op_fail_system(err, -result, "cannot read the PMU ibs_op");
	attr->precise_ip = MIN(setup->precise, MAX_PRECISE) & 3;
	attr->sample_type |= PERF_SAMPLE_ADDR;
	return op_ibs_prepare(setup, &unit, err);
}

const struct op_model op_model_amd = {
	.counter_count = op_model_all_counters,
	.setup_counter = setup_amd,
	OP_MODEL_THROUGH_PERF,
	.handle_sample = op_model_handle_sample,
	.describe = op_x86_describe,
	.has_amd_select = true,
};
