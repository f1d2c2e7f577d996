/* The life of the live source. */
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/random.h>

#include "sources/live/internal.h"

#define CHECK_EVERY_NS (50 * NS_PER_MS)
/* The pauses after which events are enabled again. Many events make even the first one long. */
#define FIRST_PAUSE_NS NS_PER_MS
#define PAUSE_NS_PER_EVENT (2 * NS_PER_US)
#define LAST_PAUSE_NS NS_PER_SEC

static struct op_live *live_of(struct op_source *source)
{
	return CONTAINER_OF(source, struct op_live, source);
}

/*
 * A thread that is inside clone() while its inherited event is enabled can hand the child a copy
 * that is still disabled. The kernel may then swap the two tasks' events, and all later children
 * inherit that copy. Each enabling mends this, but has the same race, so it is done many times.
 */
static void plan_to_start_again(struct op_live *live)
{
	live->start_pause = MAX(FIRST_PAUSE_NS, live->events.count * PAUSE_NS_PER_EVENT);
	live->start_again_at = op_now() + live->start_pause;
}

static void start_again_if_due(struct op_live *live, uint64_t now)
{
	if (live->stopped || !live->start_again_at || now < live->start_again_at)
		return;
	op_live_start_events(live, 0, NULL);
	live->start_pause *= 2;
	live->start_again_at = live->start_pause < LAST_PAUSE_NS ? now + live->start_pause : 0;
}

static int live_start(struct op_source *source, struct op_error *err)
{
	struct op_live *live = live_of(source);
	const int result = op_live_start_events(live, 0, err);

	live->started = true;
	op_live_plan_redraws(live);
	op_live_switch_scheduler(live, true);
	if (result < 0 || !op_live_follows_tasks(live) || live->plan.start_on_exec)
		return result;
	plan_to_start_again(live);
	return op_live_start_events(live, 0, err);
}

static bool stop_event(struct op_live *live, struct op_live_event *event, void *roles)
{
	if (*(const uint32_t *)roles >> event->channel->role & 1)
		op_pmu_stop(live->pmu, event->fd);
	return true;
}

static void live_stop(struct op_source *source)
{
	/* Side-band events stop last, so that every sample's mappings are known. */
	static const uint32_t order[] = {
		1U << OP_ROLE_CLOCK,
		1U << OP_ROLE_EVSEL | 1U << OP_ROLE_SWITCHES | 1U << OP_ROLE_WAKEUPS,
		1U << OP_ROLE_SIDEBAND | 1U << OP_ROLE_PATHS | 1U << OP_ROLE_DOORBELL |
			1U << OP_ROLE_TASK_EVENTS,
	};
	struct op_live *live = live_of(source);

	if (live->stopped)
		return;
	op_live_switch_scheduler(live, false);
	for (size_t step = 0; step < ARRAY_SIZE(order); step++)
		op_live_visit(live, 0, stop_event, &(uint32_t){ order[step] });
	op_live_count_moved_clocks(live);
	if (live->bpf)
		op_bpf_sampler_detach(live->bpf);
	if (live->follows_members)
		op_live_look_for_entrants(live);
	live->info.tasks_remain = live->plan.pid_count && !op_live_targets_gone(live);
	if (live->storm.clock)
		op_target_clock_stop(live->storm.clock);
	live->stopped = true;
}

static int live_drain(struct op_source *source, struct op_sink *sink, struct op_progress *progress,
                      struct op_error *err)
{
	struct op_live *live = live_of(source);
	const uint64_t now = op_now();
	bool gone = false;

	start_again_if_due(live, now);
	/* Before the rings are read: polling an event takes its ring's wake-up. */
	if (!live->stopped && now - live->checked_at >= CHECK_EVERY_NS) {
		live->checked_at = now;
		if (!(gone = op_live_targets_gone(live)))
			op_live_watch_cpus(live, sink->merge_queue);
		if (live->follows_members)
			op_live_look_for_entrants(live);
	}
	const bool unannounced = op_live_answer_doorbells(live, now);
	const int result = op_live_drain_rings(live, sink, progress, err);

	progress->unannounced = unannounced;
	progress->due = live->stopped ? 0 : live->start_again_at;
	/* The rings may have shown that a target had only lost its events. */
	if (gone && live->attached_late_at < now) {
		live_stop(source);
		progress->more = true;
	}
	op_live_redraw_timers(live, progress);
	op_live_follow_fork_storm(live, sink);
	if (live->follows_members)
		op_live_admit_entrants(live);
	if (live->readers)
		op_live_signal_readers(live);
	return result;
}

static bool hold_in_ring(void *ring, const uint8_t *stack)
{
	return op_ring_hold(ring, stack);
}

/* The last losses are found only in rings that have been released. */
static void live_hold(struct op_source *source, struct op_merge_queue *merge_queue)
{
	struct op_live *live = live_of(source);

	for (uint32_t cpu = 0; cpu < live->cpu_end && !live->stopped; cpu++) {
		struct op_ring *ring = &live->cpus[cpu].samples;

		if (!op_merge_queue_keep_borrowed(merge_queue, cpu, hold_in_ring, ring))
			ring->held = 0;
	}
}

static void live_release(struct op_source *source)
{
	struct op_live *live = live_of(source);

	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++)
		if (live->cpus[cpu].samples.page)
			op_ring_end(&live->cpus[cpu].samples);
}

static const struct op_source_info *live_info(struct op_source *source)
{
	struct op_live *live = live_of(source);

	live->info.pids = live->processes.pids.items;
	live->info.pid_count = live->processes.pids.count;
	live->info.no_bpf = live->no_bpf.code ? live->no_bpf.text : NULL;
	return &live->info;
}

static uint64_t live_max_taken(struct op_source *source)
{
	const struct op_live *live = live_of(source);
	uint64_t max = 0;

	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++)
		max = MAX(max, live->cpus[cpu].taken);
	return max;
}

static void live_reset_taken(struct op_source *source)
{
	struct op_live *live = live_of(source);

	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++)
		live->cpus[cpu].taken = 0;
}

static void live_grow_copy(struct op_source *source)
{
	struct op_live *live = live_of(source);

	if (op_live_grow_copy(live))
		plan_to_start_again(live);
}

/* Only a CPU's clock can be opened again with no inherited copy, or estimate of its rate, lost. */
static void live_omit_user_chain(struct op_source *source, bool omit)
{
	struct op_live *live = live_of(source);

	for (size_t i = 0; i < live->channel_count && !live->stopped; i++) {
		struct op_channel *channel = &live->channels[i];

		if (!live->plan.user_chain || !live->plan.adapts_copy || !channel->has_bpf ||
		    channel->hook != OP_BPF_AT_TIMER || channel->scope == OP_SCOPE_TASK ||
		    channel->group.leader || !op_channel_is_paced(channel) ||
		    channel->attr.exclude_callchain_user == omit)
			continue;
		channel->attr.exclude_callchain_user = omit;
		if (op_live_reopen(live, channel) < 0)
			channel->attr.exclude_callchain_user = !omit;
	}
}

static void live_free(struct op_source *source)
{
	struct op_live *live = live_of(source);

	op_live_close_events(live, 0);
	op_readers_free(live->readers);
	op_close(&live->reader_timer);
	op_live_free_tables(live);
	op_live_free_scheduler(live);
	op_target_clock_free(live->storm.clock);
	op_bpf_sampler_free(live->bpf);
	free(live->pairing);
	for (uint32_t counter = 0; counter < OP_COUNTERS; counter++)
		op_uprobe_event_free(live->uprobes[counter]);
	op_live_free_members(live);
	op_group_reads_free(&live->group_reads);
	op_paths_free(live->paths);
	op_task_events_free(live->task_events);
	op_process_tree_free(&live->processes);
	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++) {
		op_ring_close(&live->cpus[cpu].samples);
		op_ring_close(&live->cpus[cpu].sideband);
		op_ring_close(&live->cpus[cpu].coverage);
		op_ring_close(&live->cpus[cpu].doorbell.ring);
	}
	op_close(&live->source.fd);
	op_close(&live->uevents);
	op_map_free(&live->channel_by_id);
	free(live->detached.items);
	free(live->events.items);
	free(live->cpus);
	free(live);
}

static const struct op_source_ops live_ops = {
	.start = live_start,
	.drain = live_drain,
	.hold = live_hold,
	.release = live_release,
	.stop = live_stop,
	.read = op_live_read,
	.info = live_info,
	.max_taken = live_max_taken,
	.reset_taken = live_reset_taken,
	.grow_copy = live_grow_copy,
	.omit_user_chain = live_omit_user_chain,
	.free = live_free,
};

static int open_everything(struct op_live *live, struct op_error *err)
{
	struct op_cpuset online;
	struct op_cpuset present;
	int result = op_cpuset_read(&online, "/sys/devices/system/cpu/online", err);

	if (result < 0 ||
	    (result = op_cpuset_read(&present, "/sys/devices/system/cpu/present", err)) < 0)
		return result;
	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++)
		live->info.cpus += op_cpuset_has(&online, cpu) && op_live_samples_cpu(live, cpu);
	if (!live->info.cpus)
		return op_fail(err, ENODEV, "no CPU in cpus is online; write others, or all");

	const uint32_t last_cpu = op_cpuset_end(&online) - 1;

	op_live_plan_scheduler(live);
	if ((result = op_live_define_uprobes(live, last_cpu, err)) < 0 ||
	    (result = op_live_plan_channels(live, last_cpu, err)) < 0)
		return result;
	op_live_plan_bpf(live);
	op_live_add_twins(live);
	if ((result = op_live_finish_channels(live, last_cpu, err)) < 0)
		return result;
	op_live_plan_fork_storm(live);
	/* A task's events must be ready for any CPU that could come online under it. */
	result = op_live_open_rings(live, op_live_follows_tasks(live) ? &present : &online, err);
	op_live_size_twins(live);
	if (result == 0 && op_live_follows_tasks(live))
		result = op_live_attach_tasks(live, &present, &online, err);
	for (uint32_t cpu = 0; cpu < live->cpu_end && result == 0; cpu++)
		if (op_cpuset_has(&online, cpu))
			result = op_live_attach_cpu(live, cpu, err);
	/* From here on, their children have FORK records. */
	if (result == 0 && live->marks)
		result = op_live_mark_targets(live, err);
	return result;
}

int op_live_new(struct op_source **source, const struct op_pmu *pmu,
                const struct op_live_plan *plan, uint32_t cpu_end, struct op_error *err)
{
	struct op_live *live = calloc(1, sizeof(*live));

	if (!live || !(live->cpus = calloc(cpu_end, sizeof(*live->cpus)))) {
		free(live);
		return op_fail_memory(err);
	}
	for (uint32_t cpu = 0; cpu < cpu_end; cpu++)
		live->cpus[cpu].samples.fd = live->cpus[cpu].sideband.fd =
			live->cpus[cpu].coverage.fd = live->cpus[cpu].doorbell.ring.fd = -1;
	live->processes.filter = plan->child_filter;
	live->pmu = pmu;
	live->plan = *plan;
	live->copy_bytes = plan->stack_bytes;
	live->cpu_end = cpu_end;
	live->reader_timer = -1;
	if (getrandom(&live->timer_tag, sizeof(live->timer_tag), GRND_NONBLOCK) < 0)
		live->timer_tag = (uint32_t)op_now();
	live->uevents = open("/sys/kernel/uevent_seqnum", O_RDONLY | O_CLOEXEC);
	live->source = (struct op_source){
		.ops = &live_ops,
		.fd = epoll_create1(EPOLL_CLOEXEC),
		.flags = OP_SOURCE_HAS_PROC | OP_SOURCE_REAL_TIME | OP_SOURCE_COUNTS,
	};

	const int result = live->source.fd < 0 ? op_fail_errno(err, "cannot make an epoll set")
	                                       : open_everything(live, err);

	if (result < 0)
		live_free(&live->source);
	else
		*source = &live->source;
	return result;
}
