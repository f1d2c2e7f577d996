/* Finds a PMU by name: in sysfs, or among those that a CPU named by pmu= would have. */
#include "pmu/models/known.h"

#define FETCH_FIELDS FORMAT("rand_en", "config:57")
#define OP_FIELDS FORMAT("cnt_ctl", "config:19")

/* Returns -ENOENT if the named model has no such IBS unit. */
static int find_ibs_unit(const struct op_pmu *pmu, const char *name, struct op_device *device)
{
	/* A real kernel numbers these as it finds them. */
	static const struct op_device units[] = {
		{ "ibs_fetch", 10, FETCH_FIELDS },
		{ "ibs_op", 11, OP_FIELDS },
		{ "ibs_fetch", 10, FETCH_FIELDS FORMAT("l3missonly", "config:59") },
		{ "ibs_op", 11, OP_FIELDS FORMAT("l3missonly", "config:16") },
	};
	const size_t first = strstr(pmu->name, "zen4") ? 2 : 0;

	for (size_t i = first; i < first + 2 && pmu->features & OP_PMU_IBS_OP; i++) {
		if (strcmp(units[i].name, name) == 0) {
			*device = units[i];
			return 0;
		}
	}
	return -ENOENT;
}

int op_pmu_find_device(const struct op_pmu *pmu, const char *name, struct op_device *device)
{
	for (uint32_t i = 0; i < pmu->core_count; i++) {
		if (strcmp(pmu->cores[i].name, name) == 0) {
			*device = pmu->cores[i];
			return 0;
		}
	}
	if (op_pmu_is_named(pmu) && op_starts_with(name, "ibs_"))
		return find_ibs_unit(pmu, name, device);
	return op_device_find(pmu, name, device);
}
