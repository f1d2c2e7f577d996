/* Arm's PMUv3. */
#include "pmu/model.h"

/* The architecture's own codes for the generic events, by perf_hw_id. */
static const uint16_t common_events[PERF_COUNT_HW_MAX] = {
	[PERF_COUNT_HW_CPU_CYCLES] = 0x11,
	[PERF_COUNT_HW_INSTRUCTIONS] = 0x08,
	[PERF_COUNT_HW_CACHE_REFERENCES] = 0x04,
	[PERF_COUNT_HW_CACHE_MISSES] = 0x03,
	[PERF_COUNT_HW_BRANCH_MISSES] = 0x10,
	[PERF_COUNT_HW_BUS_CYCLES] = 0x1d,
	[PERF_COUNT_HW_STALLED_CYCLES_FRONTEND] = 0x23,
	[PERF_COUNT_HW_STALLED_CYCLES_BACKEND] = 0x24,
};

static int setup_arm(struct op_setup *setup, struct op_error *err)
{
	struct perf_event_attr *attr = &setup->pmu_attr->attr;
	int result = op_setup_unmasked(setup, err);

	if (result < 0 || (result = op_setup_check_bits(setup, err)) < 0)
		return result;
	/* Event 0 counts writes to a register; whoever wants that can write r0. */
	if (setup->event->is_number && !attr->config)
		return op_fail(err, EINVAL, "no event is chosen; write one to event");
	/* Before Linux 6.6 a generic event cannot name its type of core. */
	if (setup->pmu->core_count > 1 && attr->type == PERF_TYPE_HARDWARE &&
	    common_events[attr->config]) {
		attr->type = setup->event->device.type;
		attr->config = common_events[attr->config];
	}
	/* The kernel takes a precise_ip, and ignores it. */
	return op_setup_not_precise(setup, "PMUv3 has no precise sampling", err);
}

const struct op_model op_model_arm = {
	.counter_count = op_model_all_counters,
	.setup_counter = setup_arm,
	OP_MODEL_THROUGH_PERF,
	.handle_sample = op_model_handle_sample,
	.describe = op_model_describe_fields,
};
