/* Creating and freeing a PMU, and the dispatch to its models. */
#include <stdio.h>

#include "pmu/model.h"
#include "pmu/perf_open.h"

enum {
	IBS_DEFAULT_COUNT = 250000
};

int op_pmu_new_at(struct op_pmu **pmu, const char *sysfs, const char *model, struct op_error *err)
{
	AUTO_FREE struct op_pmu *made = calloc(1, sizeof(*made));

	if (!made)
		return op_fail_memory(err);
	if (strlen(sysfs) >= sizeof(made->sysfs))
		return op_fail(err, ENAMETOOLONG, "the path of sysfs is too long");
	memcpy(made->sysfs, sysfs, strlen(sysfs) + 1);
	made->kernel_permitted = op_kernel_mode_is_permitted();
	const int result = op_pmu_detect(made, model, err);

	if (result < 0)
		return result;
	made->default_event = made->features & OP_PMU_HARDWARE ? "cycles" : "cpu-clock";
	*pmu = TAKE(made);
	return 0;
}

/*
 * A PMU may be listed and yet have no cycles, as when a hypervisor's CPUID marks every event
 * unavailable, or have no interrupt to sample them by.
 */
static bool lacks_default_event(const struct op_pmu *pmu)
{
	struct op_config config;
	struct op_evsel evsel;

	op_pmu_defaults(pmu, &config);
	int result = op_pmu_evsel(pmu, &config, 0, &evsel, NULL);

	for (uint32_t i = 0; result == 0 && i < evsel.attr_count; i++)
		result = op_evsel_try(&evsel, &evsel.attrs[i]);
	return result == -ENOENT || result == -EOPNOTSUPP || result == -EINVAL ||
	       result == -ENODEV || result == -ENXIO;
}

int op_pmu_new(struct op_pmu **pmu, const char *model, struct op_error *err)
{
	const int result = op_pmu_new_at(pmu, "/sys", model, err);

	if (result < 0 || model || !((*pmu)->features & OP_PMU_HARDWARE))
		return result;
	(*pmu)->can_probe = true;
	if (lacks_default_event(*pmu))
		(*pmu)->default_event = "cpu-clock";
	return 0;
}

void op_pmu_free(struct op_pmu *pmu)
{
	free(pmu);
}

void op_pmu_set_symbol_finder(struct op_pmu *pmu, op_symbol_finder *finder)
{
	pmu->finder = finder;
}

uint32_t op_pmu_features(const struct op_pmu *pmu)
{
	return pmu->features;
}

const char *op_pmu_cpu_type(const struct op_pmu *pmu)
{
	return pmu->cpu_type;
}

void op_pmu_defaults(const struct op_pmu *pmu, struct op_config *config)
{
	*config = (struct op_config){ .system = {
					      .ibs_fetch.max_count = IBS_DEFAULT_COUNT,
					      .ibs_op.max_count = IBS_DEFAULT_COUNT,
					      .backtrace_bytes = UINT64_MAX,
					      .inline_frames = true,
					      .enable_kernel = true,
					      .enable_user = true,
				      } };
	for (uint32_t i = 0; i < OP_NUMBERED_COUNTERS; i++) {
		struct op_counter_config *counter = &config->counters[i];

		snprintf(counter->event, sizeof(counter->event), "%s",
		         i ? "0" : pmu->default_event);
		counter->kernel = pmu->kernel_permitted;
		counter->user = true;
	}
}

const struct op_evsel_attr *op_pmu_setup_cpu(const struct op_pmu *pmu, const struct op_evsel *evsel,
                                             uint32_t cpu)
{
	return op_model_of(pmu, evsel->class)->setup_cpu(pmu, evsel, cpu);
}

int op_pmu_start(const struct op_pmu *pmu, int fd)
{
	return pmu->model->start(fd);
}

int op_pmu_stop(const struct op_pmu *pmu, int fd)
{
	return pmu->model->stop(fd);
}

bool op_pmu_handle_sample(const struct op_pmu *pmu, const struct op_evsel *evsel,
                          struct op_cursor raw, struct op_sample *sample)
{
	return op_model_of(pmu, evsel->class)->handle_sample(evsel, raw, sample);
}
