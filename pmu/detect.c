/* Chooses the model. */
#include <stdio.h>

#include "pmu/model.h"

int op_pmu_find_device(const struct op_pmu *pmu, const char *name, struct op_device *device)
{
	return op_device_find(pmu, name, device);
}

int op_pmu_detect(struct op_pmu *pmu, const char *model, struct op_error *err)
{
	if (model)
		return op_fail(err, EINVAL, "unknown model '%.60s'", model);
	pmu->model = &op_model_generic;
	pmu->core_count = 1;
	if (op_device_find(pmu, "cpu", &pmu->cores[0]) == 0)
		pmu->features = OP_PMU_HARDWARE;
	else
		pmu->cores[0] = (struct op_device){ "cpu", PERF_TYPE_RAW, "" };
	snprintf(pmu->cpu_type, sizeof(pmu->cpu_type), pmu->features ? "generic" : "timer");
	return 0;
}
