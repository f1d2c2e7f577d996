/* Intel's cores, with PEBS. */
#include <inttypes.h>

#include "base/parse.h"
#include "pmu/models/x86.h"

#define EVENT_BITS X86_CONFIG(.event = 0xff, .umask = 0xff)
#define HASWELL_STORES X86_CONFIG(.event = 0xd0, .umask = 0x82)

/* The memory events differ from core to core, and the kernel lists them. 0 where there is none. */
struct memory_events {
	struct perf_event_attr loads;
	struct perf_event_attr stores;
	struct perf_event_attr aux;
};

static int read_alias(const struct op_setup *setup, const char *name, struct perf_event_attr *attr,
                      struct op_error *err)
{
	struct op_parsed_event event = { .device = setup->event->device };
	const int result = op_alias_apply(setup->pmu, name, &event, err);

	*attr = event.attr;
	return result == -ENOENT ? 0 : result;
}

static int read_cap(const struct op_setup *setup, const char *name, char line[OP_DEVICE_LINE_MAX],
                    struct op_error *err)
{
	const int result = op_device_read(setup->pmu, &setup->event->device, "caps", name, line);

	if (result < 0)
		line[0] = '\0';
	if (result < 0 && result != -ENOENT)
		return op_fail_system(err, -result, "cannot read the PMU's %s", name);
	return 0;
}

static int set_precision(struct op_setup *setup, uint64_t wanted, struct op_error *err)
{
	char line[OP_DEVICE_LINE_MAX];
	uint64_t max =
		3; /* if the kernel publishes no maximum, it refuses a level that is too high */
	const int result = read_cap(setup, "max_precise", line, err);

	if (result < 0)
		return result;
	op_parse_number(line, 0, 3, &max, NULL);
	if (wanted != OP_PRECISE_MAX && wanted > max)
		return op_fail(err, EOPNOTSUPP,
		               "this CPU's highest precision is %" PRIu64
		               "%s; write that or max to precise",
		               max, max ? "" : ", as it offers no PEBS");
	setup->pmu_attr->attr.precise_ip = MIN(wanted, max) & 3;
	setup->tries_precise = wanted == OP_PRECISE_MAX;
	return 0;
}

static int setup_load_latency(struct op_setup *setup, const struct memory_events *memory,
                              struct op_error *err)
{
	static const char *const one_counter[] = { "sandybridge", "ivybridge", "haswell", NULL };
	struct op_evsel_attr *pmu_attr = setup->pmu_attr;
	char core[OP_DEVICE_LINE_MAX];
	const int result = read_cap(setup, "pmu_name", core, err);

	if (result < 0)
		return result;
	if (pmu_attr->attr.config1 > UINT16_MAX)
		return op_fail(err, ERANGE,
		               "the latency threshold has 16 bits; write at most %d to config1",
		               UINT16_MAX);
	if (!pmu_attr->attr.config1)
		pmu_attr->attr.config1 = memory->loads.config1;
	setup->evsel->takes_no_twin = true;
	setup->evsel->sole_counter = op_parse_keyword(core, one_counter, NULL) >= 0;
	if (memory->aux.config) {
		pmu_attr->has_leader = true;
		pmu_attr->leader = (struct perf_event_attr){
			.type = pmu_attr->attr.type,
			.size = sizeof(pmu_attr->leader),
			.config = memory->aux.config,
		};
	}
	return 0;
}

static int setup_intel(struct op_setup *setup, struct op_error *err)
{
	struct perf_event_attr *attr = &setup->pmu_attr->attr;
	struct memory_events memory;
	int result;

	if ((result = op_x86_setup_select(setup, err)) < 0 ||
	    (result = read_alias(setup, "mem-loads", &memory.loads, err)) < 0 ||
	    (result = read_alias(setup, "mem-stores", &memory.stores, err)) < 0 ||
	    (result = read_alias(setup, "mem-loads-aux", &memory.aux, err)) < 0)
		return result;
	const union op_x86_select code = { .value = op_event_is_generic(attr)
		                                            ? 0
		                                            : attr->config & EVENT_BITS };
	const bool is_latency = code.value && code.value == memory.loads.config;
	const bool is_store = code.value && code.value == memory.stores.config;
	const bool samples = op_evsel_samples(setup->evsel);
	/* Load latency exists only as PEBS, and whoever writes mem-stores wants addresses. */
	const bool needs_pebs = is_latency || (setup->event->is_memory && samples);

	if (!samples && is_latency)
		return op_fail(err, EINVAL,
		               "load latency can only be sampled; write a period or rate to count");
	if (!samples)
		return op_setup_not_precise(setup, "with a count of 0 there are no samples", err);
	if (!setup->precise && !needs_pebs)
		return 0;
	if ((result = set_precision(setup, setup->precise ?: OP_PRECISE_MAX, err)) < 0)
		return result;
	if (!attr->precise_ip)
		return needs_pebs ? op_fail(err, EOPNOTSUPP,
		                            "%.100s needs PEBS, which this machine does not offer; "
		                            "use page-faults with precise 1",
		                            setup->evsel->name)
		                  : 0;
	attr->sample_type |= PERF_SAMPLE_ADDR;
	/* 0xd0 to 0xd3 are the retired loads and stores. */
	if (is_latency || is_store || (code.bits.event >= 0xd0 && code.bits.event <= 0xd3))
		attr->sample_type |= PERF_SAMPLE_DATA_SRC;
	if (is_latency || (is_store && code.value != HASWELL_STORES))
		attr->sample_type |= PERF_SAMPLE_WEIGHT;
	return is_latency ? setup_load_latency(setup, &memory, err) : 0;
}

const struct op_model op_model_intel = {
	.counter_count = op_model_all_counters,
	.setup_counter = setup_intel,
	OP_MODEL_THROUGH_PERF,
	.handle_sample = op_model_handle_sample,
	.describe = op_x86_describe,
};
