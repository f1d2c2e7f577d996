#include "profiler/run/stats.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "profiler/confine.h"
#include "profiler/run/warnings.h"

static const struct {
	enum op_live_caveat caveat;
	const char *sentence;
} caveats[] = {
	{ OP_LIVE_UNSETTLED,
	  "Threads kept appearing while the run started, and some of them may be "
	  "missing; profile their cgroup instead." },
	{ OP_LIVE_CHILD_DENIED, "Some of the targets' children may not be profiled by this user, "
	                        "and are left out; mount as root." },
	{ OP_LIVE_MEMBERS_ENTERED, "Tasks entered the cgroup during the run, and uprobes missed "
	                           "their first calls; start the run after they have entered." },
	{ OP_LIVE_MEMBERS_UNKNOWN, "Not every task of the cgroup could be followed, so uprobes may "
	                           "have missed calls; write its processes to pids." },
	{ OP_LIVE_UPROBE_EVERYWHERE, "This kernel cannot keep a uprobe to the targets, so it slows "
	                             "every process that calls the function; Linux 6.12 can." },
	{ OP_LIVE_CPU_MISSED, "A CPU came online and could not be set up, so its samples may be "
	                      "missing; start the run again." },
	{ OP_LIVE_RATE_PER_TASK, "Whole CPUs may not be sampled, so tasks shorter than one period "
	                         "are missed; mount as root, or raise the rate." },
	{ OP_LIVE_UNREAD, "A counter could not be read, so values and losses may be too low; start "
	                  "the run again." },
	{ OP_LIVE_SMALL_RINGS,
	  "The rings are smaller than these rates call for; raise the limit on "
	  "locked memory (ulimit -l) if samples are lost." },
	{ OP_LIVE_NO_LOST_COUNT, "This kernel does not tell of samples lost at the very end of a "
	                         "run; Linux 6.0 does." },
	{ OP_LIVE_NO_CGROUP_IDS, "This kernel does not tell a sample's cgroup; Linux 5.7 with "
	                         "CONFIG_CGROUP_PERF does." },
};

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
		op_text_add(&text, plan->tasks.replay ? "a recording" : "the whole machine");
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
	if (evsel->class == OP_EVENT_CLOCK)
		counter->unit = OP_UNIT_CPU_NS;
	else if (evsel->class == OP_EVENT_OFF_CPU)
		counter->unit = OP_UNIT_OFF_CPU_NS;
	if (count.kind == OP_COUNT_RATE)
		counter->rate = count.value;
	else if (count.kind == OP_COUNT_PERIOD)
		counter->period = count.value;
	counter->enabled = true;
	/* Time away from the CPU has no mode to leave out. */
	counter->kernel = evsel->kernel || evsel->class == OP_EVENT_OFF_CPU;
	counter->user = evsel->user || evsel->class == OP_EVENT_OFF_CPU;
	counter->kernel_forbidden =
		!counter->kernel && !plan->machine->kernel_permitted && !plan->tasks.replay;
	counter->ibs_fetch = strcmp(evsel->attrs[0].device, "ibs_fetch") == 0;
	counter->ibs_op = strcmp(evsel->attrs[0].device, "ibs_op") == 0;
}

static bool is_whole_machine(const struct op_plan *plan)
{
	return !plan->pid_count && !plan->cgroup[0] && !plan->tasks.replay;
}

void op_stats_open(struct op_stats_collector *collector, struct op_pipeline *pipeline,
                   struct op_run_stats *stats)
{
	const struct op_plan *plan = pipeline->recorder.plan;

	*collector = (struct op_stats_collector){ .pipeline = pipeline };
	stats->state = OP_RUN_RUNNING;
	stats->depth = plan->tasks.depth;
	stats->keeps_buffer = plan->settings.buffer_size;
	stats->replay = plan->tasks.replay;
	stats->hide_addresses = op_is_confined(&plan->limits);
	describe_target(plan, stats);
	for (size_t i = 0; i < plan->live.evsel_count; i++) {
		struct op_counter_stats *counter = &stats->counters[plan->evsels[i].counter];

		describe_counter(plan, &plan->evsels[i], counter);
		collector->has_clock |= counter->unit == OP_UNIT_CPU_NS && !plan->tasks.replay;
	}
}

/* Returns the sum of the samples' periods, scaled to the whole run if the event was multiplexed. */
static uint64_t value_from_samples(const struct op_counter_stats *counter)
{
	if (!op_counter_is_multiplexed(counter))
		return counter->weight;
	return (uint64_t)((long double)counter->weight * counter->enabled_ns / counter->running_ns);
}

static void update_counter(const struct op_stats_collector *collector, const struct op_evsel *evsel,
                           const struct op_reading *reading, struct op_counter_stats *counter)
{
	const struct op_plan *plan = collector->pipeline->recorder.plan;

	counter->value = reading->value;
	counter->enabled_ns = reading->enabled_ns;
	counter->running_ns = reading->running_ns;
	counter->unsampled_ns = reading->unsampled_ns;
	counter->estimated = reading->only_sampled;
	counter->throttled = reading->throttled;
	counter->throttled_ns = reading->throttled_ns;
	counter->weight_due = 0;
	if (op_stages_value(&collector->pipeline->stages, evsel->counter, &counter->value))
		return;
	if (counter->estimated ||
	    (plan->pid_count && (!plan->live.pid_count || evsel->whole_cpus_only)))
		counter->value =
			value_from_samples(counter); /* no event counts the targets alone */
	else if (is_whole_machine(plan) && counter->unit == OP_UNIT_CPU_NS)
		counter->weight_due =
			counter->kernel && counter->user ? 0 : collector->steal.total.busy;
	else if (!plan->tasks.replay)
		counter->weight_due = counter->value;
}

/* Only what was counted since the last update is split, so that neither part ever falls. */
static void split_clock(const struct op_stats_collector *collector,
                        struct op_counter_stats *counter)
{
	const double share = op_steal_share(&collector->steal);

	/* The whole machine's `value` has idle time too. */
	if (is_whole_machine(collector->pipeline->recorder.plan)) {
		counter->cpu_ns = collector->steal.total.busy;
		if (counter->stolen_ns || share > 0)
			counter->stolen_ns = collector->steal.total.stolen;
		return;
	}
	const uint64_t counted =
		counter->value - MIN(counter->value, counter->cpu_ns + counter->stolen_ns);
	const uint64_t stolen = (uint64_t)((double)counted * share);

	counter->cpu_ns += counted - stolen;
	counter->stolen_ns += stolen;
	counter->weight_due = MIN(counter->weight_due, counter->cpu_ns);
}

static void update_live(const struct op_pipeline *pipeline, uint64_t now,
                        struct op_run_stats *stats)
{
	const struct op_plan *plan = pipeline->recorder.plan;
	const struct op_live_info *info = op_live_info(pipeline->source);

	stats->start_ns = pipeline->started_at;
	if (!stats->start_epoch_ns)
		stats->start_epoch_ns = op_clock_ns(CLOCK_REALTIME) - (op_now() - stats->start_ns);
	stats->duration_ns = now - stats->start_ns;
	stats->cpus = info->sampled_cpus;
	stats->lost_sideband = info->lost_sideband;
	stats->lost_is_bound = info->lost_is_bound || (plan->pid_count && !plan->live.pid_count);
	if (plan->pid_count < plan->settings.pids.count)
		op_warn(stats,
		        "%u of the processes in pids had gone, or were outside the cgroup, when "
		        "the run started.",
		        plan->settings.pids.count - plan->pid_count);
	if (op_tasks_over_budget(pipeline->recorder.tasks))
		op_warn(stats,
		        "The run's %zu KiB for tasks and mappings were used up, so some are "
		        "[unknown]; %s.",
		        plan->tasks.max_bytes / KIB,
		        op_is_confined(&plan->limits) ? "raise the instance's limit max_memory"
		                                      : "profile fewer processes");
	if (op_tasks_unfollowed(pipeline->recorder.tasks))
		op_warn(stats,
		        "There was no memory to follow %" PRIu64
		        " of the new processes, so their samples are missing; profile fewer "
		        "processes, or a cgroup.",
		        op_tasks_unfollowed(pipeline->recorder.tasks));
	op_stages_warn(&pipeline->stages, stats);
	for (size_t i = 0; i < ARRAY_SIZE(caveats); i++)
		if (info->caveats & caveats[i].caveat)
			op_warn(stats, "%s", caveats[i].sentence);
}

static void update_replay(const struct op_plan *plan, struct op_run_stats *stats)
{
	const struct op_recording_info *info = op_recording_info(plan->machine->recording);

	stats->start_ns = info->first_time;
	stats->duration_ns = info->last_time - info->first_time;
	stats->cpus = info->cpus;
	if (info->has_stacks && !plan->tasks.depth)
		op_warn(stats,
		        "The recording has stacks; write a depth to backtrace_depth to keep them.");
}

void op_account_stop(struct op_stats_collector *collector)
{
	const struct op_plan *plan = collector->pipeline->recorder.plan;

	collector->command_ended = plan->settings.start_on_exec;
	for (uint32_t i = 0; i < plan->pid_count && collector->command_ended; i++)
		collector->command_ended = kill((pid_t)plan->pids[i], 0) < 0 && errno == ESRCH;
}

static bool children_outlive_run(const struct op_stats_collector *collector)
{
	const struct op_pipeline *pipeline = collector->pipeline;

	if (!collector->command_ended)
		return false;
	if (pipeline->recorder.plan->live.pid_count)
		return op_live_info(pipeline->source)->tasks_remain;
	return pipeline->merged_to == UINT64_MAX && op_tasks_alive(pipeline->recorder.tasks);
}

void op_stats_update(struct op_stats_collector *collector, uint64_t now,
                     const struct op_error *failure)
{
	struct op_pipeline *pipeline = collector->pipeline;
	const struct op_plan *plan = pipeline->recorder.plan;
	struct op_results *results = pipeline->recorder.results;
	struct op_run_stats *stats = &results->current.stats;
	struct op_reading readings[OP_COUNTERS] = { 0 };

	if (collector->has_clock)
		op_steal_update(&collector->steal, plan->live.cpus);
	pipeline->source->ops->read(pipeline->source, readings);

	LOCKED(&results->lock);

	for (size_t i = 0; i < plan->live.evsel_count; i++) {
		const uint32_t counter = plan->evsels[i].counter;

		update_counter(collector, &plan->evsels[i], &readings[counter],
		               &stats->counters[counter]);
		if (collector->has_clock && stats->counters[counter].unit == OP_UNIT_CPU_NS)
			split_clock(collector, &stats->counters[counter]);
	}
	stats->warning_count = 0;
	if (failure)
		op_warn(stats, "The run ended early: %s.", failure->text);
	if (collector->throttled)
		op_warn(stats, "This instance used up its share of the CPU for following forks and "
		               "mappings "
		               "and for finding names, so samples may be lost, unnamed or cut; "
		               "start fewer "
		               "processes and map fewer files while it runs.");
	if (children_outlive_run(collector))
		op_warn(stats,
		        "Children of the command outlived the profile, which lacks the rest of "
		        "their work; keep them in the foreground, or profile them by pid.");
	if (plan->tasks.replay)
		update_replay(plan, stats);
	else
		update_live(pipeline, now, stats);
}
