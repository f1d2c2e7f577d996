/* CPUs with several types of core: which of the types an event is opened on. */
#include <stdio.h>

#include "pmu/model.h"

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

/* A part that is refused only for its rate or precision stays, so that the refusal is reported. */
static bool core_lacks_event(const struct op_program *program, const struct op_program_part *part)
{
	struct op_program_part counting = *part;

	counting.attr.sample_type = counting.attr.sample_period = 0;
	counting.attr.freq = 0;
	counting.attr.precise_ip = 0;
	return is_unsupported(op_part_try(program, part)) &&
	       is_unsupported(op_part_try(program, &counting));
}

/* If no type of core has the event, every part stays: `attr` shows them, and the probe fails. */
static void drop_unsupported_parts(struct op_program *program)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < program->part_count; i++)
		if (!core_lacks_event(program, &program->parts[i]))
			program->parts[kept++] = program->parts[i];
	if (kept)
		program->part_count = kept;
}

static bool has_part_for(const struct op_program *program, const struct op_device *core)
{
	for (uint32_t i = 0; i < program->part_count; i++)
		if (strcmp(program->parts[i].device, core->name) == 0)
			return true;
	return false;
}

void op_hybrid_select_cores(const struct op_pmu *pmu, struct op_program *program)
{
	char *names = program->missing_cores;

	if (pmu->can_probe && program->part_count > 1)
		drop_unsupported_parts(program);
	for (const struct op_device *core = pmu->cores; core < pmu->cores + pmu->core_count;
	     core++) {
		const size_t length = strlen(names);

		if (!has_part_for(program, core) && !op_core_is_offline(pmu, core))
			snprintf(names + length, sizeof(program->missing_cores) - length, "%s%s",
			         length ? ", " : "", core->name);
	}
}
