/* Chooses the model: by name, or from what the kernel shows of this machine. */
#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "pmu/models/known.h"
#include "pmu/pfm.h"

static void imagine_core(struct op_pmu *pmu, const char *table)
{
	pmu->cores[0] = (struct op_device){ "cpu", PERF_TYPE_RAW, table };
	pmu->core_count = 1;
}

static int take_named(struct op_pmu *pmu, const char *name, struct op_error *err)
{
	const struct op_known *known;
	const int result = op_known_find(name, &known, pmu->name, err);

	if (result < 0)
		return result;
	imagine_core(pmu, known->table);
	pmu->model = known->model;
	pmu->generation = known->generation;
	pmu->generic_events = known->generic_events;
	pmu->features = OP_PMU_HARDWARE | (known->has_ibs ? OP_PMU_IBS_FETCH | OP_PMU_IBS_OP : 0);
	return op_pfm_allow_other_models(err);
}

static int take_device(void *context, const char *name)
{
	struct op_pmu *pmu = context;
	struct op_device device = { 0 };

	if (strcmp(name, "ibs_fetch") == 0)
		pmu->features |= OP_PMU_IBS_FETCH;
	if (strcmp(name, "ibs_op") == 0)
		pmu->features |= OP_PMU_IBS_OP;
	/* A core's PMU is called cpu, or else lists the CPUs that have it. */
	snprintf(device.name, sizeof(device.name), "%s", name);
	if (pmu->core_count == OP_EVSEL_ATTRS ||
	    (strcmp(name, "cpu") != 0 && !op_device_has(pmu, &device, "", "cpus")))
		return 0;
	pmu->features |= OP_PMU_HARDWARE;
	return op_device_find(pmu, name, &pmu->cores[pmu->core_count++]);
}

/* Sets the model if this is an x86, from a line such as "cpu:type:x86,ven0002fam0019mod0001". */
static int identify_x86(struct op_pmu *pmu)
{
	static const char prefix[] = "cpu:type:x86,ven";
	const unsigned long amd = 2;
	const unsigned long hygon = 9;
	char path[PATH_MAX];
	char line[4 * KIB + 1];

	snprintf(path, sizeof(path), "%s/devices/system/cpu/modalias", pmu->sysfs);
	const int result = op_read_line(AT_FDCWD, path, line, sizeof(line));
	char *family = result == 0 ? strstr(line, "fam") : NULL;

	if (!family || !op_starts_with(line, prefix))
		return result == -ENOENT ? 0 : result;
	*family = '\0';
	const unsigned long vendor = strtoul(line + strlen(prefix), NULL, 16);

	pmu->model = vendor == amd || vendor == hygon ? &op_model_amd : &op_model_intel;
	pmu->generation = (uint32_t)strtoul(family + strlen("fam"), NULL, 16);
	return 0;
}

static void identify_other(struct op_pmu *pmu)
{
	const struct op_device *core = &pmu->cores[0];

	if (op_starts_with(core->name, "armv")) {
		pmu->model = &op_model_arm;
	} else if (op_device_has(pmu, core, "format", "thresh_sel")) {
		/* Each generation added a field. */
		pmu->model = &op_model_power;
		pmu->generation = op_device_has(pmu, core, "format", "radix_scope") ? 10
		                  : op_device_has(pmu, core, "format", "sdar_mode") ? 9
		                                                                    : 8;
	}
}

static int take_native(struct op_pmu *pmu, struct op_error *err)
{
	struct utsname system;
	int result = op_each_device(pmu, take_device, pmu);

	pmu->model = &op_model_generic;
	if (result == 0 || result == -ENOENT)
		result = identify_x86(pmu);
	if (result < 0)
		return op_fail_system(err, -result, "cannot read the CPU's description in %s",
		                      pmu->sysfs);
	if (pmu->core_count && pmu->model == &op_model_generic)
		identify_other(pmu);
	/* With no counters, attr still shows what would be programmed. */
	if (!pmu->core_count)
		imagine_core(pmu, pmu->model == &op_model_intel ? op_known_any_intel
		                  : pmu->model == &op_model_amd ? op_known_any_amd
		                                                : "");
	pmu->ibs_follows_tasks = uname(&system) == 0 && strverscmp(system.release, "6.2") >= 0;
	return 0;
}

/* In the manner of the original driver. */
static void name_cpu_type(struct op_pmu *pmu)
{
	const size_t size = sizeof(pmu->cpu_type);
	const uint32_t family = pmu->generation;
	char core[OP_DEVICE_LINE_MAX];
	const bool has_core = op_device_read(pmu, &pmu->cores[0], "caps", "pmu_name", core) == 0;

	if (!(pmu->features & OP_PMU_HARDWARE))
		snprintf(pmu->cpu_type, size, "timer");
	else if (pmu->model == &op_model_intel)
		snprintf(pmu->cpu_type, size, "i386/%.40s", has_core ? core : "arch_perfmon");
	else if (pmu->model == &op_model_amd && family < 0x10)
		snprintf(pmu->cpu_type, size, "x86-64/hammer");
	else if (pmu->model == &op_model_amd)
		snprintf(pmu->cpu_type, size, "x86-64/family%x%s", family,
		         family == 0x10 ? "" : "h");
	else if (pmu->model == &op_model_power && has_core)
		snprintf(pmu->cpu_type, size, "ppc64/%.40s", core);
	else if (pmu->model == &op_model_power)
		snprintf(pmu->cpu_type, size, "ppc64/power%u", pmu->generation);
	else
		snprintf(pmu->cpu_type, size,
		         pmu->model == &op_model_arm ? "arm/armv8-pmuv3" : "generic");
	for (char *at = pmu->cpu_type; *at; at++)
		*at = (char)tolower((uint8_t)*at);
}

int op_pmu_detect(struct op_pmu *pmu, const char *model, struct op_error *err)
{
	const int result = model ? take_named(pmu, model, err) : take_native(pmu, err);

	if (result < 0)
		return result;
	if (pmu->model == &op_model_power)
		pmu->features |= OP_PMU_MMCR;
	name_cpu_type(pmu);
	return 0;
}
