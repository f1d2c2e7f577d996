/* The CPU type that OProfile's tools see, and what their settings mean on the real CPU. */
#include <inttypes.h>
#include <stdio.h>

#include "fs/fs.h"
#include "fs/legacy/legacy.h"
#include "fs/legacy/word_buffer.h"

enum {
	TIMER_HZ = 999,
	/* legacy=software adds this to the kernel's event numbers: too wide for a CPU's. */
	SOFTWARE_BASE = 0x1000,
	IBS_STEP = 16,
	IBS_FETCH_MAX = 1048560,
	IBS_OP_MIN = 2064,
	IBS_OP_MAX = 134215664,
};

/*
 * The first entry whose name is a prefix of this CPU's applies. The tools refuse an unknown type.
 */
static const struct known_cpu {
	const char *name;
	const char *type;
	uint32_t counters;
} known_cpus[] = {
	{ "i386/core2", "i386/core_2", 2 },
	{ "i386/bonnell", "i386/atom", 2 },
	{ "i386/nehalem", "i386/core_i7", 4 },
	{ "i386/westmere", "i386/westmere", 4 },
	{ "i386/sandybridge", "i386/sandybridge", 8 },
	{ "i386/ivybridge", "i386/ivybridge", 8 },
	{ "i386/haswell", "i386/haswell", 8 },
	{ "i386/", "i386/arch_perfmon", 8 },
	{ "x86-64/hammer", "x86-64/hammer", 4 },
	{ "x86-64/family10", "x86-64/family10", 4 },
	{ "x86-64/family11h", "x86-64/family11h", 4 },
	{ "x86-64/family12h", "x86-64/family12h", 4 },
	{ "x86-64/family14h", "x86-64/family14h", 4 },
	{ "x86-64/family15h", "x86-64/family15h", 6 },
	{ "x86-64/", "x86-64/generic", 4 },
	/* opcontrol refuses POWER8 by name, and only from then on can mmcr1 be translated. */
	{ "ppc64/power8", "ppc64/ibm-compat-v1", 4 },
	{ "ppc64/power9", "ppc64/ibm-compat-v1", 4 },
	{ "ppc64/power10", "ppc64/ibm-compat-v1", 4 },
};

/* The tools learn these from cli/legacy/x86-64/generic/events. */
static const char *const software_events[] = {
	[PERF_COUNT_SW_CPU_CLOCK] = "cpu-clock",
	[PERF_COUNT_SW_PAGE_FAULTS] = "page-faults",
	[PERF_COUNT_SW_CONTEXT_SWITCHES] = "context-switches",
	[PERF_COUNT_SW_CPU_MIGRATIONS] = "cpu-migrations",
	[PERF_COUNT_SW_PAGE_FAULTS_MIN] = "minor-faults",
	[PERF_COUNT_SW_PAGE_FAULTS_MAJ] = "major-faults",
};

struct op_legacy_cpu op_legacy_cpu(const struct op_fs *fs)
{
	const char *name = op_pmu_cpu_type(fs->machine->pmu);
	const char *mode = fs->personality->mode;
	/* The default is a clock where the PMU, though listed, cannot sample. */
	const bool uses_timer = strcmp(mode, "timer") == 0 ||
	                        strcmp(fs->machine->defaults.counters[0].event, "cpu-clock") == 0;

	if (strcmp(mode, "software") == 0)
		return (struct op_legacy_cpu){ "x86-64/generic", 4, OP_LEGACY_SOFTWARE };
	for (size_t i = 0; i < ARRAY_SIZE(known_cpus) && !uses_timer; i++) {
		const struct known_cpu *cpu = &known_cpus[i];

		if (op_starts_with(name, cpu->name))
			return (struct op_legacy_cpu){ cpu->type, cpu->counters,
				                       OP_LEGACY_HARDWARE };
	}
	return (struct op_legacy_cpu){ "timer", 0, OP_LEGACY_TIMER };
}

int op_legacy_set_up(struct op_fs *fs, struct op_error *err)
{
	struct op_settings *defaults = &fs->defaults;

	if (fs->machine->recording)
		return op_fail(err, EINVAL,
		               "OProfile's tools could not name a recording's events; leave out "
		               "legacy, and write oprofile to buffer_format");
	defaults->buffer_size = 131072;
	defaults->buffer_watershed = 32768;
	defaults->cpu_buffer_size = 8192;
	for (size_t i = 0; i < OP_NUMBERED_COUNTERS; i++)
		defaults->config.counters[i] =
			(struct op_counter_config){ .event = "0", .count = { OP_COUNT_ONLY, 0 } };
	return 0;
}

static int name_software_event(struct op_counter_config *setting, uint32_t counter,
                               struct op_error *err)
{
	const uint64_t id = strtoull(setting->event, NULL, 10) - SOFTWARE_BASE;

	if (id >= ARRAY_SIZE(software_events) || !software_events[id])
		return op_fail(err, EINVAL,
		               "counter %u: %.20s is not a software event; 'opfs legacy ophelp' "
		               "lists them",
		               counter, setting->event);
	snprintf(setting->event, sizeof(setting->event), "%s", software_events[id]);
	return 0;
}

static int translate_counters(const struct op_fs *fs, struct op_config *config,
                              struct op_error *err)
{
	const struct op_legacy_cpu cpu = op_legacy_cpu(fs);
	const bool kernel = fs->machine->kernel_permitted;

	if (cpu.mode == OP_LEGACY_TIMER)
		config->counters[0] = (struct op_counter_config){ "cpu-clock",
			                                          { OP_COUNT_RATE, TIMER_HZ },
			                                          .enabled = true,
			                                          .kernel = kernel,
			                                          .user = true };
	for (uint32_t counter = 0; counter < cpu.counters; counter++) {
		struct op_counter_config *setting = &config->counters[counter];

		if (setting->enabled && cpu.mode == OP_LEGACY_SOFTWARE &&
		    name_software_event(setting, counter, err) < 0)
			return -EINVAL;
		/* On POWER the registers choose the events and modes of all counters. */
		if (config->system.mmcr1)
			*setting = (struct op_counter_config){ "0", setting->count,
				                               .enabled = setting->enabled,
				                               .kernel = kernel, .user = true };
	}
	return 0;
}

static void correct_ibs_count(struct op_ibs_config *ibs, uint64_t min, uint64_t max)
{
	if (ibs->enable)
		ibs->max_count = MIN(MAX(ibs->max_count / IBS_STEP * IBS_STEP, min), max);
}

int op_legacy_translate(const struct op_fs *fs, struct op_settings *now,
                        struct op_settings *latched, struct op_error *err)
{
	struct op_system_config *system = &latched->config.system;
	const uint64_t depth = now->config.system.backtrace_depth;

	if (latched->buffer_size < op_word_buffer_min(depth))
		return op_fail(err, EINVAL,
		               "a sample with %" PRIu64 " callers may not fit in a read; raise "
		               "buffer_size to %" PRIu64 ", and open buffer again",
		               depth, op_word_buffer_min(depth));
	correct_ibs_count(&now->config.system.ibs_fetch, 0, IBS_FETCH_MAX);
	correct_ibs_count(&now->config.system.ibs_op, IBS_OP_MIN, IBS_OP_MAX);
	system->ibs_fetch = now->config.system.ibs_fetch;
	system->ibs_op = now->config.system.ibs_op;
	system->backtrace_depth = depth;
	latched->buffer_size /= OP_LEGACY_SAMPLE_WORDS;
	latched->buffer_watershed = OP_AUTO;
	/*
	 * Each sample then carries kilobytes of stack, too much for a buffer sized for the word
	 * stream.
	 */
	if (depth)
		latched->cpu_buffer_size = OP_AUTO;
	/*
	 * The word stream is encoded from the profile's stacks, and oprofiled may run for months.
	 */
	latched->rotate_when_full = true;
	return translate_counters(fs, &latched->config, err);
}
