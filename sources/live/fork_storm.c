/*
 * Takes a run's events off its tasks in a lasting storm of forks, since each fork copies one for
 * every CPU. From then on side-band records come from whole CPUs, and BPF tells the targets from
 * bystanders and counts their time. A run does not begin so, because a bystander's records can
 * then wake it, and fill its rings.
 *
 * BPF passes a process's mark on to its children. Those that exist already are marked from the
 * run's list of processes, and from their own records, until no record shows one without a mark.
 */
#include "sources/live/internal.h"

/* In a second. The cost of forks and that of bystanders both grow with the CPUs. */
#define STORM_FORKS 512
/* To close an event frees every thread's copy of it, and the rings must be read meanwhile. */
#define CLOSING_SLICE_NS (2 * NS_PER_MS)
/* An older list of processes could have a pid that a bystander has taken since. */
#define MAX_LAG_NS (100 * NS_PER_MS)

static bool is_task_clock(const struct op_channel *channel)
{
	return channel->scope == OP_SCOPE_TASK && channel->evsel &&
	       channel->evsel->class == OP_EVENT_CLOCK && !channel->writes &&
	       !channel->group.leader;
}

void op_live_plan_fork_storm(struct op_live *live)
{
	const struct op_live_plan *plan = &live->plan;

	/* Of several targets, each is counted from its own exec. */
	if (live->channels[0].scope != OP_SCOPE_TASK || !live->has_doorbells || plan->cgroup >= 0 ||
	    plan->child_filter.is_within || (plan->start_on_exec && plan->pid_count > 1))
		return;
	for (const struct op_channel *channel = &live->channels[1];
	     channel < &live->channels[live->channel_count]; channel++)
		if (channel->scope == OP_SCOPE_TASK && channel->role != OP_ROLE_DOORBELL &&
		    !is_task_clock(channel))
			return;
	live->storm.stage = plan->start_on_exec ? OP_STORM_BEFORE_EXEC : OP_STORM_WATCHING;
}

static void mark(void *source, uint32_t pid)
{
	struct op_live *live = source;

	if (op_bpf_targets_add(op_target_clock_targets(live->storm.clock), pid))
		live->storm.marked_at = op_now();
}

static void count_fork(struct op_fork_storm *storm, uint64_t time)
{
	if (!storm->forks++)
		storm->began_at = time;
	if (storm->forks < STORM_FORKS)
		return;
	storm->forks = 0;
	if (time < storm->began_at + NS_PER_SEC)
		storm->stage = OP_STORM_SEEN;
}

void op_live_watch_forks(struct op_live *live, const struct op_sideband *sideband)
{
	struct op_fork_storm *storm = &live->storm;
	const bool is_fork = sideband->kind == OP_SIDEBAND_FORK;

	if (storm->stage == OP_STORM_BEFORE_EXEC && sideband->kind == OP_SIDEBAND_EXEC) {
		storm->stage = OP_STORM_WATCHING;
	} else if (storm->stage == OP_STORM_WATCHING && is_fork) {
		count_fork(storm, sideband->time);
	} else if (storm->stage == OP_STORM_ATTACHED || storm->stage == OP_STORM_LISTED) {
		if (is_fork)
			mark(live, sideband->parent.pid);
		if (is_fork ? live->plan.child_filter.children != OP_CHILDREN_NONE
		            : sideband->kind == OP_SIDEBAND_EXEC)
			mark(live, sideband->pid);
	}
}

static bool attach(struct op_live *live)
{
	struct op_fork_storm *storm = &live->storm;

	if (!(storm->clock = op_target_clock_new(live->plan.cpus, live->cpu_end)))
		return false;
	op_target_clock_targets(storm->clock)->follows_children =
		live->plan.child_filter.children != OP_CHILDREN_NONE;
	storm->marked_at = storm->began_at = op_now();
	storm->stage = OP_STORM_ATTACHED;
	return true;
}

static bool list(struct op_live *live, struct op_sink *sink)
{
	const uint64_t merged = op_merge_queue_merged(sink->merge_queue);

	if (merged < live->storm.began_at || merged + MAX_LAG_NS < op_now())
		return true;
	live->storm.stage = OP_STORM_LISTED;
	return sink->list_processes && sink->list_processes(sink, mark, live);
}

static bool retire_if_clock(struct op_live *live, struct op_live_event *event,
                            void *argument UNUSED)
{
	if (is_task_clock(event->channel))
		op_live_retire_event(live, event);
	return true;
}

static bool close_if_on_task(struct op_live *live UNUSED, struct op_live_event *event,
                             void *deadline)
{
	if (!event->tid)
		return true;
	op_close(&event->fd);
	return op_now() < *(const uint64_t *)deadline;
}

/* Until all are closed, some side-band records come twice, which changes nothing. */
static void close_some(struct op_live *live)
{
	uint64_t deadline = op_now() + CLOSING_SLICE_NS;

	if (op_live_visit(live, 0, close_if_on_task, &deadline) == live->events.count)
		live->storm.stage = OP_STORM_OFF;
	op_live_drop_closed(live);
}

static bool move(struct op_live *live)
{
	struct op_channel *sideband = &live->channels[0];
	const struct op_channel on_tasks = *sideband;
	uint64_t counted_by_events;

	sideband->scope = OP_SCOPE_CPU;
	sideband->attr.inherit = sideband->attr.inherit_thread = 0;
	if (!op_live_move_doorbells(live) || op_live_open_on_cpus(live, sideband) < 0) {
		*sideband = on_tasks;
		return false;
	}
	live->storm.moved_at = op_now();
	live->storm.stage = OP_STORM_CLOSING;
	live->marks = op_target_clock_targets(live->storm.clock);
	op_target_clock_take(live->storm.clock, &counted_by_events);
	op_live_visit(live, 0, retire_if_clock, NULL);
	op_live_drop_closed(live);
	return true;
}

/* Returns false to give up. */
static bool advance(struct op_live *live, struct op_sink *sink)
{
	if (live->stopped || live->info.lost_sideband)
		return false;
	if (live->storm.stage == OP_STORM_SEEN)
		return attach(live);
	if (live->storm.stage == OP_STORM_ATTACHED)
		return list(live, sink);
	return live->targets_known_to <= live->storm.marked_at || move(live);
}

void op_live_follow_fork_storm(struct op_live *live, struct op_sink *sink)
{
	struct op_fork_storm *storm = &live->storm;

	if (storm->stage == OP_STORM_CLOSING) {
		close_some(live);
	} else if (storm->stage >= OP_STORM_SEEN && !advance(live, sink)) {
		op_target_clock_free(TAKE(storm->clock));
		storm->stage = OP_STORM_OFF;
	}
}
