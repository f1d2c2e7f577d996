/* Keeps the uprobes of a run with pids or a cgroup out of other processes. */
#include <fcntl.h>

#include "sources/live/internal.h"

/*
 * When the scheduler switches between a task and its child, the kernel saves work by swapping their
 * inherited events. The probe then ends for one task when the other exits. An inherited event that
 * samples its own count turns that swapping off, and Linux allows one from 6.12.
 */
#define NO_SWAP_SAMPLE_TYPE (PERF_SAMPLE_READ | PERF_SAMPLE_TID)

/* Only the root of the hierarchy has no type. */
static bool has_bystanders(const struct op_live_plan *plan)
{
	return plan->pid_count ||
	       (plan->cgroup >= 0 &&
	        (faccessat(plan->cgroup, "cgroup.type", F_OK, 0) == 0 || errno != ENOENT));
}

static int define_uprobe(struct op_live *live, const struct op_evsel *evsel, uint32_t cpu,
                         struct op_error *err)
{
	const struct op_uprobe_options options = { live->plan.cgroup, !op_live_can_read_inherited(),
		                                   cpu };

	if (options.everywhere)
		live->info.caveats |= OP_CAVEAT_UPROBE_EVERYWHERE;
	/* The kernel sets the probe of a cgroup's own event in every process. */
	if (options.everywhere && !live->plan.pid_count)
		return 0;
	live->follows_members = !live->plan.pid_count;
	return op_uprobe_event_new(&live->uprobes[evsel->counter], live->pmu, evsel, options, err);
}

/*
 * Each event of the uprobe PMU is a probe of its own, so walkers would run once for each CPU. If
 * there can be no definition, the run does without them.
 */
static void define_for_walkers(struct op_live *live, const struct op_evsel *evsel, uint32_t cpu)
{
	struct op_error unused;

	if (live->plan.walkers && op_evsel_samples(evsel))
		op_uprobe_event_new(&live->uprobes[evsel->counter], live->pmu, evsel,
		                    (struct op_uprobe_options){ -1, true, cpu }, &unused);
}

int op_live_define_uprobes(struct op_live *live, uint32_t cpu, struct op_error *err)
{
	for (size_t i = 0; i < live->plan.evsel_count; i++) {
		const struct op_evsel *evsel = &live->plan.evsels[i];

		if (evsel->class != OP_EVENT_UPROBE)
			continue;
		if (!has_bystanders(&live->plan)) {
			define_for_walkers(live, evsel, cpu);
			continue;
		}
		const int result = define_uprobe(live, evsel, cpu, err);

		if (result < 0) {
			op_error_prefix(err, "counter %u", evsel->counter);
			return result;
		}
	}
	return 0;
}

void op_live_finish_uprobe(const struct op_live *live, struct op_channel *channel)
{
	const struct op_uprobe_event *event = live->uprobes[channel->evsel->counter];
	struct perf_event_attr *attr = &channel->attr;

	if (!event) {
		attr->uprobe_path = (uintptr_t)channel->evsel->path;
		return;
	}
	attr->type = PERF_TYPE_TRACEPOINT;
	attr->config = op_uprobe_event_id(event);
	attr->probe_offset = 0;
	if (!has_bystanders(&live->plan))
		return;
	channel->scope = OP_SCOPE_TASK;
	if (!(live->info.caveats & OP_CAVEAT_UPROBE_EVERYWHERE))
		attr->sample_type |= NO_SWAP_SAMPLE_TYPE;
}
