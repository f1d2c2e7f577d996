/* What the models have in common, and the two that need nothing more. */
#include "pmu/model.h"

#include <inttypes.h>
#include <sys/ioctl.h>

uint32_t op_model_all_counters(UNUSED const struct op_pmu *pmu)
{
	/* The kernel shares the real ones out among more events than there are. */
	return OP_NUMBERED_COUNTERS;
}

/* The kernel lists only those CPUs of a core type that are online, so the list can grow. */
static bool has_joined(const struct op_pmu *pmu, const struct op_evsel_attr *pmu_attr, uint32_t cpu)
{
	struct op_cpuset now;

	for (uint32_t i = 0; i < pmu->core_count; i++)
		if (strcmp(pmu->cores[i].name, pmu_attr->device) == 0)
			return op_device_cpus(pmu, &pmu->cores[i], "cpus", &now) == 0 &&
			       op_cpuset_has(&now, cpu);
	return false;
}

const struct op_evsel_attr *op_model_setup_cpu(const struct op_pmu *pmu,
                                               const struct op_evsel *evsel, uint32_t cpu)
{
	for (uint32_t i = 0; i < evsel->attr_count; i++)
		if (!evsel->attrs[i].has_cpus || op_cpuset_has(&evsel->attrs[i].cpus, cpu))
			return &evsel->attrs[i];
	for (uint32_t i = 0; i < evsel->attr_count; i++)
		if (has_joined(pmu, &evsel->attrs[i], cpu))
			return &evsel->attrs[i];
	return NULL;
}

int op_model_start(int fd)
{
	return ioctl(fd, PERF_EVENT_IOC_ENABLE, PERF_IOC_FLAG_GROUP) < 0 ? op_negative(errno) : 0;
}

int op_model_stop(int fd)
{
	return ioctl(fd, PERF_EVENT_IOC_DISABLE, PERF_IOC_FLAG_GROUP) < 0 ? op_negative(errno) : 0;
}

bool op_model_handle_sample(const struct op_evsel *evsel, UNUSED struct op_cursor raw,
                            struct op_sample *sample)
{
	const struct perf_event_attr *attr = &evsel->attrs[0].attr;

	return sample->flags & OP_SAMPLE_KERNEL ? evsel->kernel || attr->exclude_kernel
	                                        : evsel->user || attr->exclude_user;
}

struct description {
	const struct op_pmu *pmu;
	struct op_device device;
	const struct perf_event_attr *attr;
	struct op_text *text;
};

static int describe_field(void *context, const char *term)
{
	const struct description *to = context;
	struct op_field field;

	if (op_device_field(to->pmu, &to->device, term, &field) == 0)
		op_text_printf(to->text,
		               field.mask & (field.mask - 1) ? "%s=0x%" PRIx64 "\n"
		                                             : "%s=%" PRIu64 "\n",
		               term, op_field_get(field, to->attr));
	return 0;
}

void op_model_describe_fields(const struct op_pmu *pmu, const struct op_evsel_attr *pmu_attr,
                              struct op_text *text)
{
	struct description to = { .pmu = pmu, .attr = &pmu_attr->attr, .text = text };

	if (op_pmu_find_device(pmu, pmu_attr->device, &to.device) == 0)
		op_device_each(pmu, &to.device, "format", describe_field, &to);
}

int op_setup_no_masks(const struct op_setup *setup, struct op_error *err)
{
	const char *file = setup->setting->unit_mask ? "unit_mask" : "extra";

	if (setup->setting->unit_mask || setup->setting->extra)
		return op_fail(err, EINVAL, "%.100s has no %s bits; write 0 to %s",
		               setup->evsel->name, file, file);
	return 0;
}

int op_setup_config1(struct op_setup *setup, struct op_error *err)
{
	struct perf_event_attr *attr = &setup->pmu_attr->attr;
	const uint64_t config1 = setup->setting->config1;

	if (!config1)
		return 0;
	if (!setup->pmu_attr->device[0] || op_event_is_generic(attr))
		return op_fail(err, EINVAL, "%.100s has no second register; write 0 to config1",
		               setup->evsel->name);
	if (setup->event->sets_config1 && attr->config1 != config1)
		return op_fail(err, EINVAL, "the event sets config1 itself; write 0 to config1");
	attr->config1 = config1;
	return 0;
}

int op_setup_unmasked(struct op_setup *setup, struct op_error *err)
{
	const int result = op_setup_no_masks(setup, err);

	return result < 0 ? result : op_setup_config1(setup, err);
}

int op_setup_check_bits(const struct op_setup *setup, struct op_error *err)
{
	const struct op_device *device = &setup->event->device;
	const struct perf_event_attr *attr = &setup->pmu_attr->attr;
	uint64_t known[3];

	if (op_event_is_generic(attr))
		return 0;
	const int result = op_device_bits(setup->pmu, device, known);

	if (result < 0)
		return op_fail_system(err, -result, "cannot read the format of %s", device->name);
	if (attr->config & ~known[0])
		return op_fail(err, EINVAL,
		               "bit %d of 0x%" PRIx64 " is reserved on this CPU; clear it",
		               __builtin_ctzll(attr->config & ~known[0]), (uint64_t)attr->config);
	if (attr->config1 & ~known[1])
		return op_fail(err, EINVAL, "bit %d of config1 is reserved on this CPU; clear it",
		               __builtin_ctzll(attr->config1 & ~known[1]));
	return 0;
}

int op_setup_make_raw(struct op_setup *setup, struct op_error *err)
{
	struct perf_event_attr *attr = &setup->pmu_attr->attr;
	struct op_parsed_event raw = { .device = setup->event->device };
	const char *file = attr->type == PERF_TYPE_HARDWARE ? op_generic_file(attr->config) : "";
	const int result = op_alias_apply(setup->pmu, file, &raw, err);

	if (result == 0) {
		attr->type = raw.device.type;
		attr->config = raw.attr.config;
	}
	return result;
}

int op_setup_not_precise(const struct op_setup *setup, const char *why, struct op_error *err)
{
	if (setup->precise && setup->precise != OP_PRECISE_MAX)
		return op_fail(err, EOPNOTSUPP, "%.100s cannot be precise: %s; write 0 to precise",
		               setup->evsel->name, why);
	return 0;
}

static bool has_address(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_BREAKPOINT ||
	       (attr->type == PERF_TYPE_SOFTWARE &&
	        (attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
	         attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
	         attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ));
}

static int setup_software(struct op_setup *setup, struct op_error *err)
{
	const struct op_evsel *evsel = setup->evsel;
	struct perf_event_attr *attr = &setup->pmu_attr->attr;
	const int result = op_setup_unmasked(setup, err);

	if (result < 0)
		return result;
	if (evsel->class == OP_EVENT_UPROBE && !evsel->user)
		return op_fail(err, EINVAL,
		               "a uprobe fires only in user mode; write 1 to user and enable_user");
	attr->exclude_idle = evsel->class == OP_EVENT_CLOCK;
	if (!has_address(attr))
		return op_setup_not_precise(setup, "it has no data address", err);
	if (setup->precise && op_evsel_samples(evsel))
		attr->sample_type |= PERF_SAMPLE_ADDR;
	return 0;
}

static bool handle_software_sample(UNUSED const struct op_evsel *evsel, UNUSED struct op_cursor raw,
                                   UNUSED struct op_sample *sample)
{
	/* The kernel has said all: even an address of 0 is one, as in a null pointer's fault. */
	return true;
}

const struct op_model op_model_software = {
	.counter_count = op_model_all_counters,
	.setup_counter = setup_software,
	OP_MODEL_THROUGH_PERF,
	.handle_sample = handle_software_sample,
	.describe = op_model_describe_fields,
};

static int setup_generic(struct op_setup *setup, struct op_error *err)
{
	const int result = op_setup_unmasked(setup, err);

	if (result < 0)
		return result;
	return op_setup_not_precise(setup, "this CPU has no precise sampling", err);
}

/* A CPU that we know nothing of: the kernel's names, and raw codes as they are. */
const struct op_model op_model_generic = {
	.counter_count = op_model_all_counters,
	.setup_counter = setup_generic,
	OP_MODEL_THROUGH_PERF,
	.handle_sample = op_model_handle_sample,
	.describe = op_model_describe_fields,
};
