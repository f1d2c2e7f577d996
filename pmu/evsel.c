/* Resolves a counter's settings into an evsel: the common steps here, the rest in the model. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "pmu/model.h"
#include "pmu/perf_open.h"

enum {
	AUTO_RATE = 999,
	/* The clock of wall only divides a time that is known, and its waits take stacks too. */
	AUTO_WALL_RATE = 499,
	CLOCK_MIN_NS = 10000, /* the kernel silently raises a shorter period to this */
};

/* The kernel lowers this by itself when its interrupts are slow. */
static uint64_t rate_limit(void)
{
	int64_t limit = INT32_MAX;

	op_read_number(AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate", &limit);
	return (uint64_t)limit;
}

static struct op_count auto_count(const struct op_evsel *evsel)
{
	switch (evsel->class) {
	case OP_EVENT_OFF_CPU:
	case OP_EVENT_BREAKPOINT:
	case OP_EVENT_TRACEPOINT:
	case OP_EVENT_UPROBE:
		return (struct op_count){ OP_COUNT_PERIOD, 1 };
	case OP_EVENT_OTHER_PMU:
		return (struct op_count){ OP_COUNT_ONLY, 0 };
	default:
		break;
	}
	const uint64_t limit = rate_limit();

	return (struct op_count){ OP_COUNT_RATE,
		                  MIN(limit, evsel->is_wall ? AUTO_WALL_RATE : AUTO_RATE) };
}

/*
 * The scheduler's statistics count nanoseconds. The kernel repeats a hit for each period in its
 * count until it throttles, and a rate starts at a period of 1. Only a run time, which ends at the
 * next tick, is sure to hold few periods.
 */
static bool would_repeat_hits(const struct op_evsel *evsel)
{
	const struct op_count count = evsel->count;

	return evsel->class == OP_EVENT_TRACEPOINT && op_evsel_samples(evsel) &&
	       op_starts_with(evsel->path, "sched/sched_stat_") &&
	       !(op_ends_with(evsel->path, "_runtime") && count.kind == OP_COUNT_PERIOD &&
	         count.value >= NS_PER_MS);
}

static int check_count(enum op_event_class class, struct op_count count, struct op_error *err)
{
	const uint64_t limit = count.kind == OP_COUNT_RATE ? rate_limit() : UINT64_MAX;

	if (count.kind == OP_COUNT_ONLY)
		return 0;
	if (count.value == 0 || count.value > INT64_MAX)
		return op_fail(err, ERANGE, "count is out of range; write 1 to %" PRId64,
		               INT64_MAX);
	if (class == OP_EVENT_OFF_CPU && (count.kind == OP_COUNT_RATE || count.value != 1))
		return op_fail(err, EINVAL, "off-cpu measures every wait; write auto to count");
	if (count.value > limit)
		return op_fail(err, EINVAL,
		               "%" PRIu64 "hz is above kernel.perf_event_max_sample_rate; write at "
		               "most %" PRIu64 "hz to count, or raise that sysctl",
		               count.value, limit);
	if (class == OP_EVENT_CLOCK &&
	    (count.kind == OP_COUNT_RATE ? NS_PER_SEC / count.value : count.value) < CLOCK_MIN_NS)
		return op_fail(err, EINVAL,
		               "a clock's count is in nanoseconds, and at least %d; write that or "
		               "more to count, or a rate such as 999hz",
		               CLOCK_MIN_NS);
	return 0;
}

static int set_modes(struct op_setup *setup, struct op_error *err)
{
	const struct op_evsel *evsel = setup->evsel;
	struct perf_event_attr *attr = &setup->pmu_attr->attr;

	if (!evsel->kernel && !evsel->user)
		return op_fail(err, EINVAL,
		               "both modes are left out; write 1 to kernel or user, and to "
		               "enable_kernel or enable_user");
	if (!evsel->kernel && setup->event->kernel_only)
		return op_fail(err, setup->pmu->kernel_permitted ? EINVAL : EACCES,
		               "%.100s happens only in kernel mode, which is %s", evsel->name,
		               setup->pmu->kernel_permitted
		                       ? "left out; write 1 to kernel and enable_kernel"
		                       : "not permitted; run as root, or set the sysctl "
		                         "kernel.perf_event_paranoid to 1");
	if (!setup->filters_modes) {
		attr->exclude_user = !evsel->user;
		attr->exclude_kernel = !evsel->kernel;
		attr->exclude_hv |= !evsel->kernel;
	}
	setup->pmu_attr->leader.exclude_user = attr->exclude_user;
	setup->pmu_attr->leader.exclude_kernel = attr->exclude_kernel;
	setup->pmu_attr->leader.exclude_hv = attr->exclude_hv;
	setup->pmu_attr->leader.exclude_guest = attr->exclude_guest;
	return 0;
}

static int set_cpus(const struct op_setup *setup, struct op_error *err)
{
	const struct op_device *device = &setup->event->device;
	struct op_evsel_attr *pmu_attr = setup->pmu_attr;
	const bool is_core = setup->event->class == OP_EVENT_HARDWARE;

	if (is_core ? setup->pmu->core_count == 1 : setup->event->class != OP_EVENT_OTHER_PMU)
		return 0;
	/* A PMU outside the cores names one CPU to read each of its units from. */
	const int result =
		op_device_cpus(setup->pmu, device, is_core ? "cpus" : "cpumask", &pmu_attr->cpus);

	if (result < 0 && (is_core || result != -ENOENT))
		return op_fail_system(err, -result, "cannot read the CPUs of %s", device->name);
	pmu_attr->has_cpus = result == 0;
	setup->evsel->whole_cpus_only |= pmu_attr->has_cpus && !is_core;
	if (is_core && op_event_is_generic(&pmu_attr->attr))
		pmu_attr->attr.config |= (uint64_t)device->type << PERF_PMU_TYPE_SHIFT;
	return 0;
}

static int begin_evsel(const struct op_setup *setup, struct op_error *err)
{
	const struct op_counter_config *setting = setup->setting;
	const struct op_parsed_event *event = setup->event;
	struct op_evsel *evsel = setup->evsel;

	evsel->class = event->class;
	evsel->is_wall = event->class == OP_EVENT_CLOCK && op_event_is_wall(setting->event);
	evsel->count = setting->count.kind == OP_COUNT_AUTO ? auto_count(evsel) : setting->count;
	evsel->kernel = setting->kernel && setup->system->enable_kernel && !event->no_kernel;
	evsel->user = setting->user && setup->system->enable_user && !event->no_user;
	memcpy(evsel->path, event->path, sizeof(evsel->path));
	evsel->leader = setting->leader == op_leader_setting(evsel->counter) ? 0 : setting->leader;
	if (event->precise && setting->precise && event->precise != setting->precise)
		return op_fail(err, EINVAL, "the event sets its own precision; write 0 to precise");
	const int result = check_count(event->class, evsel->count, err);

	if (would_repeat_hits(evsel))
		evsel->count = auto_count(evsel);
	return result;
}

static void begin_attr(const struct op_setup *setup)
{
	const struct op_count count = setup->evsel->count;
	const enum op_event_class class = setup->event->class;
	struct perf_event_attr *attr = &setup->pmu_attr->attr;

	*attr = setup->event->attr;
	attr->size = sizeof(*attr);
	attr->freq = count.kind == OP_COUNT_RATE;
	attr->sample_period = count.kind == OP_COUNT_ONLY ? 0 : count.value;
	/* With a fixed period, this makes software events sample each hit once, with its count. */
	if (attr->freq || (class == OP_EVENT_TRACEPOINT && attr->sample_period == 1))
		attr->sample_type = PERF_SAMPLE_PERIOD;
	else
		attr->sample_type = 0;
	attr->exclude_guest = class == OP_EVENT_HARDWARE;
	if (class == OP_EVENT_HARDWARE || class == OP_EVENT_IBS || class == OP_EVENT_OTHER_PMU)
		memcpy(setup->pmu_attr->device, setup->event->device.name,
		       sizeof(setup->pmu_attr->device));
}

static int add_attr(const struct op_pmu *pmu, const struct op_system_config *system,
                    const struct op_counter_config *setting, const struct op_parsed_event *event,
                    struct op_evsel *evsel, struct op_error *err)
{
	const struct op_model *model = op_model_of(pmu, event->class);
	const uint32_t counters = model->counter_count(pmu);
	struct op_setup setup = {
		.pmu = pmu,
		.system = system,
		.setting = setting,
		.event = event,
		.evsel = evsel,
		.pmu_attr = &evsel->attrs[evsel->attr_count],
		.precise = MAX(event->precise, setting->precise),
	};
	struct perf_event_attr *attr = &setup.pmu_attr->attr;

	if (evsel->counter < OP_NUMBERED_COUNTERS && evsel->counter >= counters)
		return op_fail(err, EINVAL, "this CPU has %u counters; use 0 to %u for its events",
		               counters, counters - 1);
	int result = begin_evsel(&setup, err);

	if (result < 0)
		return result;
	begin_attr(&setup);
	if ((result = model->setup_counter(&setup, err)) < 0 ||
	    (result = set_modes(&setup, err)) < 0 || (result = set_cpus(&setup, err)) < 0 ||
	    (result = op_setup_branches(&setup, err)) < 0 ||
	    (result = op_setup_tracepoint(&setup, err)) < 0)
		return result;
	while (setup.tries_precise && !op_pmu_is_named(pmu) && attr->precise_ip > 1) {
		result = op_evsel_try(evsel, setup.pmu_attr);
		if (result != -EOPNOTSUPP && result != -EINVAL)
			break;
		attr->precise_ip--;
	}
	evsel->attr_count++;
	return 0;
}

static int build_evsel(const struct op_pmu *pmu, const struct op_system_config *system,
                       const struct op_counter_config *setting, struct op_evsel *evsel,
                       struct op_error *err)
{
	struct op_error missing = { 0 };
	struct op_parsed_event event;

	snprintf(evsel->name, sizeof(evsel->name), "%s", setting->event);
	for (uint32_t i = 0; i < pmu->core_count; i++) {
		struct op_error cause = { 0 };
		int result = op_event_parse(pmu, &pmu->cores[i], setting->event, &event, &cause);

		/* On a hybrid CPU, an event need not exist on every type of core. */
		if (result == -ENODEV || result == -EINVAL || result == -EOPNOTSUPP) {
			if (!missing.code || missing.code == ENODEV)
				missing = cause;
			continue;
		}
		if (result < 0)
			return op_fail(err, -result, "%s", cause.text);
		/* The kernel refuses every event of such a PMU, with ENOMEM. */
		if (event.class == OP_EVENT_HARDWARE && op_core_is_offline(pmu, &pmu->cores[i])) {
			if (!missing.code || missing.code == ENODEV)
				op_error_set(
					&missing, EOPNOTSUPP,
					"%.100s counts only on %s, which has no CPU online; the "
					"file events lists those that work here",
					evsel->name, pmu->cores[i].name);
			continue;
		}
		result = add_attr(pmu, system, setting, &event, evsel, err);
		/*
		 * With no counters at all, report that: fixing the unsupported setting would not
		 * help.
		 */
		if (result == -EOPNOTSUPP && event.class == OP_EVENT_HARDWARE &&
		    !(pmu->features & OP_PMU_HARDWARE))
			return op_pmu_explain(pmu, evsel, ENOENT, err);
		if (result < 0 || event.class != OP_EVENT_HARDWARE)
			return result;
	}
	if (!evsel->attr_count)
		return op_fail(err, missing.code, "%s", missing.text);
	op_hybrid_select_cores(pmu, evsel);
	return 0;
}

static int check_sole_counter(const struct op_pmu *pmu, const struct op_config *config,
                              uint32_t counter, struct op_error *err)
{
	for (uint32_t other = 0; other < counter; other++) {
		const struct op_counter_config *setting = &config->counters[other];
		struct op_evsel rival = { .counter = other };

		if (setting->enabled &&
		    build_evsel(pmu, &config->system, setting, &rival, NULL) == 0 &&
		    rival.sole_counter)
			return op_fail(
				err, EBUSY,
				"this CPU measures load latency on one counter only, and counter "
				"%u does so already; disable one of the two",
				other);
	}
	return 0;
}

int op_pmu_evsel(const struct op_pmu *pmu, const struct op_config *config, uint32_t counter,
                 struct op_evsel *evsel, struct op_error *err)
{
	struct op_counter_config ibs;
	int result;

	*evsel = (struct op_evsel){ .counter = counter };
	if (counter >= OP_NUMBERED_COUNTERS) {
		result = op_ibs_as_counter(pmu, &config->system, counter, &ibs, err);
		return result < 0 ? result : build_evsel(pmu, &config->system, &ibs, evsel, err);
	}
	result = build_evsel(pmu, &config->system, &config->counters[counter], evsel, err);
	return result == 0 && evsel->sole_counter ? check_sole_counter(pmu, config, counter, err)
	                                          : result;
}
