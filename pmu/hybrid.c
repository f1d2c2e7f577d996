/* CPUs with several types of core: which of the types an event is opened on. */
#include <stdio.h>

#include "pmu/model.h"
#include "pmu/perf_open.h"

bool op_core_is_offline(const struct op_pmu *pmu, const struct op_device *core)
{
	struct op_cpuset cpus;

	return pmu->core_count > 1 && op_device_cpus(pmu, core, "cpus", &cpus) == 0 &&
	       !op_cpuset_count(&cpus);
}

/* x86 answers ENOENT for a generic event that it has no code for, or EINVAL for a cache event. */
static bool is_unsupported(int result)
{
	return result == -ENOENT || result == -EINVAL || result == -EOPNOTSUPP;
}

/* An attr that is refused only for its rate or precision stays, so that the error is reported. */
static bool core_lacks_event(const struct op_evsel *evsel, const struct op_evsel_attr *pmu_attr)
{
	struct op_evsel_attr counting = *pmu_attr;

	counting.attr.sample_type = counting.attr.sample_period = 0;
	counting.attr.freq = 0;
	counting.attr.branch_sample_type = 0;
	counting.attr.precise_ip = 0;
	return is_unsupported(op_evsel_try(evsel, pmu_attr)) &&
	       is_unsupported(op_evsel_try(evsel, &counting));
}

/* If no type of core has the event, every attr stays: `attr` shows them, and the probe fails. */
static void drop_unsupported_attrs(struct op_evsel *evsel)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < evsel->attr_count; i++)
		if (!core_lacks_event(evsel, &evsel->attrs[i]))
			evsel->attrs[kept++] = evsel->attrs[i];
	if (kept)
		evsel->attr_count = kept;
}

static bool has_attr_for(const struct op_evsel *evsel, const struct op_device *core)
{
	for (uint32_t i = 0; i < evsel->attr_count; i++)
		if (strcmp(evsel->attrs[i].device, core->name) == 0)
			return true;
	return false;
}

void op_hybrid_select_cores(const struct op_pmu *pmu, struct op_evsel *evsel)
{
	char *names = evsel->missing_cores;

	if (pmu->can_probe && evsel->attr_count > 1)
		drop_unsupported_attrs(evsel);
	for (const struct op_device *core = pmu->cores; core < pmu->cores + pmu->core_count;
	     core++) {
		const size_t length = strlen(names);

		if (!has_attr_for(evsel, core) && !op_core_is_offline(pmu, core))
			snprintf(names + length, sizeof(evsel->missing_cores) - length, "%s%s",
			         length ? ", " : "", core->name);
	}
}
