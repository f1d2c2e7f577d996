#include "profiler/run/describe.h"

#include <stdio.h>
#include <sys/utsname.h>

#include "profiler/confine.h"

static void describe_target(const struct op_plan *plan, struct op_run_stats *stats)
{
	const struct op_settings *settings = &plan->settings;
	AUTO_TEXT struct op_text text = { 0 };

	if (settings->pids.count == 1)
		op_text_printf(&text, "pid %u", settings->pids.items[0].shown);
	else if (settings->pids.count)
		op_text_printf(&text, "%u process%s", plan->pid_count,
		               plan->pid_count == 1 ? "" : "es");
	if (!settings->cgroup.all)
		op_text_printf(&text, "%scgroup %s", text.size ? " in " : "",
		               settings->cgroup.path);
	if (!text.size && op_is_confined(&plan->limits))
		op_text_add(&text, "this instance's cgroup");
	if (!text.size)
		op_text_add(&text, plan->machine->recording ? "a recording" : "the whole machine");
	if (!settings->cpus.all) {
		op_text_add(&text, " on CPUs ");
		op_cpuset_format(&settings->cpus.set, &text);
	}
	snprintf(stats->target, sizeof(stats->target), "%s", op_text_string(&text));
}

static void describe_counter(const struct op_plan *plan, const struct op_evsel *evsel,
                             struct op_counter_stats *counter)
{
	const struct op_count count = plan->counts[evsel->counter];

	snprintf(counter->event, sizeof(counter->event), "%.*s", OP_STATS_NAME_MAX - 1,
	         evsel->name);
	snprintf(counter->missing_cores, sizeof(counter->missing_cores), "%s",
	         evsel->missing_cores);
	counter->type = evsel->attrs[0].attr.type;
	counter->config = evsel->attrs[0].attr.config;
	counter->sample_type = evsel->attrs[0].attr.sample_type;
	counter->precise = evsel->attrs[0].attr.precise_ip;
	if (counter->sample_type & PERF_SAMPLE_BRANCH_STACK)
		counter->branch_type =
			evsel->attrs[0].attr.branch_sample_type ?: PERF_SAMPLE_BRANCH_ANY;
	counter->members = evsel->members & plan->counters;
	counter->reads = evsel->reads & plan->counters & ~(1U << evsel->counter)
	                         ? evsel->reads & plan->counters
	                         : 0;
	counter->format = evsel->format;
	if (op_event_is_wall(evsel->name))
		counter->unit = OP_UNIT_WALL_NS;
	else if (evsel->class == OP_EVENT_CLOCK)
		counter->unit = OP_UNIT_CPU_NS;
	else if (evsel->class == OP_EVENT_OFF_CPU)
		counter->unit = OP_UNIT_OFF_CPU_NS;
	if (count.kind == OP_COUNT_RATE)
		counter->rate = count.value;
	else if (count.kind == OP_COUNT_PERIOD)
		counter->period = count.value;
	counter->enabled = true;
	/* Time away from the CPU has no mode to leave out. */
	counter->kernel = evsel->kernel || op_unit_has_waits(counter->unit);
	counter->user = evsel->user || op_unit_has_waits(counter->unit);
	counter->kernel_forbidden =
		!counter->kernel && !plan->machine->kernel_permitted && !plan->machine->recording;
	counter->ibs_fetch = strcmp(evsel->attrs[0].device, "ibs_fetch") == 0;
	counter->ibs_op = strcmp(evsel->attrs[0].device, "ibs_op") == 0;
}

static void describe_recording(const struct op_recording_info *info, struct op_run_stats *stats)
{
	const struct op_recording_origin *origin = info->origin;

	snprintf(stats->host, sizeof(stats->host), "%s", origin->host);
	snprintf(stats->command, sizeof(stats->command), "%s", origin->command);
	if (origin->epoch_ns && info->first_time)
		stats->start_epoch_ns = origin->epoch_ns + (info->first_time - origin->clock_ns);
}

void op_describe_plan(const struct op_plan *plan, struct op_run_stats *stats)
{
	struct utsname system;

	stats->depth = plan->tasks.depth;
	stats->keeps_buffer = plan->settings.buffer_size;
	stats->replay = plan->machine->recording;
	stats->hide_addresses = op_is_confined(&plan->limits);
	describe_target(plan, stats);
	if (stats->replay)
		describe_recording(op_recording_info(plan->machine->recording), stats);
	else if (!stats->hide_addresses && uname(&system) == 0)
		snprintf(stats->host, sizeof(stats->host), "%s", system.nodename);
	for (size_t i = 0; i < plan->live.evsel_count; i++)
		describe_counter(plan, &plan->evsels[i], &stats->counters[plan->evsels[i].counter]);
}
