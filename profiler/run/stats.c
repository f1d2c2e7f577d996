#include "profiler/run/stats.h"

#include <signal.h>

#include "profiler/run/describe.h"
#include "profiler/run/warnings.h"

static bool is_whole_machine(const struct op_pipeline *pipeline)
{
	const struct op_plan *plan = pipeline->recorder.plan;

	return !plan->pid_count && !plan->cgroup[0] &&
	       op_source_has(pipeline->source, OP_SOURCE_HAS_PROC);
}

static void find_command(const struct op_plan *plan, struct op_run_stats *stats)
{
	const struct op_invoker owner = { plan->settings.pids.items[0].pid, op_now(),
		                          .cgroup = plan->limits.cgroup };

	if (plan->settings.pids.count == 1 && !plan->machine->recording)
		op_command_line_fetch(plan->symbolizer, &owner, stats->command,
		                      sizeof(stats->command));
}

void op_stats_open(struct op_stats_collector *collector, struct op_pipeline *pipeline,
                   struct op_run_stats *stats)
{
	*collector = (struct op_stats_collector){ .pipeline = pipeline };
	stats->state = OP_RUN_RUNNING;
	op_describe_plan(pipeline->recorder.plan, stats);
	find_command(pipeline->recorder.plan, stats);
	if (op_source_has(pipeline->source, OP_SOURCE_HAS_PROC))
		for (size_t i = 0; i < OP_COUNTERS; i++)
			collector->has_clock |= stats->counters[i].enabled &&
			                        stats->counters[i].unit == OP_UNIT_CPU_NS;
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
		counter->value = value_from_samples(counter); /* nothing counts only the targets */
	else if (is_whole_machine(collector->pipeline) && counter->unit == OP_UNIT_CPU_NS)
		counter->weight_due =
			counter->kernel && counter->user ? 0 : collector->steal.total.busy;
	else if (op_source_has(collector->pipeline->source, OP_SOURCE_COUNTS))
		counter->weight_due = counter->value;
}

/* Only what was counted since the last update is split, so that neither part ever falls. */
static void split_clock(const struct op_stats_collector *collector,
                        struct op_counter_stats *counter)
{
	const double share = op_steal_share(&collector->steal);

	/* The whole machine's `value` has idle time too. */
	if (is_whole_machine(collector->pipeline)) {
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

static void update_from_info(const struct op_pipeline *pipeline, uint64_t now,
                             struct op_run_stats *stats)
{
	const struct op_plan *plan = pipeline->recorder.plan;
	const struct op_source_info *info = pipeline->source->ops->info(pipeline->source);

	if (op_source_has(pipeline->source, OP_SOURCE_REAL_TIME)) {
		stats->start_ns = pipeline->started_at;
		if (!stats->start_epoch_ns)
			stats->start_epoch_ns =
				op_clock_ns(CLOCK_REALTIME) - (op_now() - stats->start_ns);
		stats->duration_ns = now - stats->start_ns;
	} else {
		stats->start_ns = info->first_time;
		stats->duration_ns = info->last_time - info->first_time;
	}
	stats->cpus = info->cpus;
	stats->lost_sideband = info->lost_sideband;
	stats->lost_in_bpf = info->lost_in_bpf;
	stats->lost_is_bound = info->lost_is_bound || (plan->pid_count && !plan->live.pid_count);
}

void op_stats_stop(struct op_stats_collector *collector)
{
	const struct op_plan *plan = collector->pipeline->recorder.plan;

	collector->command_ended = plan->settings.start_on_exec;
	for (uint32_t i = 0; i < plan->pid_count && collector->command_ended; i++)
		collector->command_ended = kill((pid_t)plan->pids[i], 0) < 0 && errno == ESRCH;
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
	update_from_info(pipeline, now, stats);
	op_exec_command_get(&pipeline->command, stats->command, sizeof(stats->command));
	op_warnings_update(pipeline,
	                   &(struct op_run_conditions){ failure, collector->throttled,
	                                                collector->command_ended },
	                   stats);
}
