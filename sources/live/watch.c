/* Notices CPUs that come and go, and targets that have gone. */
#include <fcntl.h>
#include <poll.h>

#include "sources/live/internal.h"

static bool devices_changed(struct op_live *live)
{
	char count[sizeof(live->uevents_seen)] = "";

	if (live->uevents < 0 || pread(live->uevents, count, sizeof(count) - 1, 0) <= 0)
		return true;
	const bool changed = strcmp(count, live->uevents_seen) != 0;

	memcpy(live->uevents_seen, count, sizeof(count));
	return changed;
}

/* A CPU's events die when it goes offline, even if it is back before we look. */
static bool has_died(struct op_live *live, uint32_t cpu)
{
	for (size_t i = live->events.count; i > 0; i--) {
		const struct op_live_event *event = &live->events.items[i - 1];

		if (event->cpu != cpu || event->channel->role != OP_ROLE_CANARY)
			continue;
		const uint64_t before = op_live_count_of(live, event).enabled_ns;
		const uint64_t then = op_now();

		/* Long enough for the slowest clock that the kernel keeps this time by. */
		while (op_live_count_of(live, event).enabled_ns == before)
			if (op_now() - then > 10 * NS_PER_MS)
				return op_live_count_of(live, event).enabled_ns == before;
	}
	return false;
}

/* Until now, any exec or mapping on the CPU has gone unseen, unless events follow the tasks. */
static bool enqueue_gap(const struct op_live *live, struct op_merge_queue *merge_queue,
                        uint32_t cpu)
{
	const struct op_sideband lost = { op_now(), OP_SIDEBAND_LOST, cpu, .name = "" };

	return live->channels[0].scope == OP_SCOPE_TASK ||
	       op_merge_queue_add_sideband(merge_queue, &lost);
}

/* Whether a hardware event lacks a CPU of a hybrid PMU, which listed only those online before. */
static bool misses_cpu(const struct op_live *live, const struct op_channel *channel, uint32_t cpu)
{
	const struct op_evsel *evsel = channel->evsel;

	if (!evsel || evsel->class != OP_EVENT_HARDWARE || !op_live_samples_cpu(live, cpu))
		return false;
	const struct op_evsel_attr *pmu_attr = op_pmu_setup_cpu(live->pmu, evsel, cpu);

	if (!pmu_attr)
		return !evsel->missing_cores[0];
	return channel->scope == OP_SCOPE_TASK && pmu_attr->has_cpus &&
	       !op_cpuset_has(&pmu_attr->cpus, cpu);
}

static void bring_up(struct op_live *live, struct op_merge_queue *merge_queue, uint32_t cpu)
{
	const size_t first = live->events.count;
	struct op_error err;

	/* Events that follow tasks can only be opened at the start, on the CPUs present then. */
	if (live->channels[0].scope == OP_SCOPE_TASK && !live->cpus[cpu].sideband.page)
		live->info.caveats |= OP_CAVEAT_CPU_MISSED;
	for (size_t i = 0; i < live->channel_count; i++)
		if (misses_cpu(live, &live->channels[i], cpu))
			live->info.caveats |= OP_CAVEAT_CPU_MISSED;
	if (op_live_attach_cpu(live, cpu, &err) < 0 || !enqueue_gap(live, merge_queue, cpu) ||
	    op_live_start_events(live, first, &err) < 0)
		live->info.caveats |= OP_CAVEAT_CPU_MISSED;
}

void op_live_watch_cpus(struct op_live *live, struct op_merge_queue *merge_queue)
{
	struct op_cpuset online;
	uint32_t sampled = 0;

	if (!devices_changed(live) ||
	    op_cpuset_read(&online, "/sys/devices/system/cpu/online", NULL) < 0)
		return;
	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++) {
		const bool is_online = op_cpuset_has(&online, cpu);

		if (live->cpus[cpu].attached && (!is_online || has_died(live, cpu)))
			op_live_detach_cpu(live, cpu);
		if (is_online && !live->cpus[cpu].attached)
			bring_up(live, merge_queue, cpu);
		sampled += is_online && op_live_samples_cpu(live, cpu);
	}
	live->info.cpus = MAX(live->info.cpus, sampled);
}

bool op_live_has_hung_up(const struct op_live_event *event)
{
	struct pollfd hang_up = { .fd = event->fd };

	return poll(&hang_up, 1, 0) > 0 && (hang_up.revents & POLLHUP);
}

static bool shows_no_task(struct op_live *live UNUSED, struct op_live_event *event,
                          void *argument UNUSED)
{
	return event->channel->role != OP_ROLE_SIDEBAND || op_live_has_hung_up(event);
}

bool op_live_targets_gone(struct op_live *live)
{
	if (live->plan.cgroup >= 0 && faccessat(live->plan.cgroup, "cgroup.procs", F_OK, 0) < 0 &&
	    (errno == ENOENT || errno == ENODEV))
		return true;
	if (!live->plan.pid_count)
		return false;
	if (live->marks)
		return op_live_traced_targets_gone(live);
	live->liveness_event_count =
		op_live_visit(live, live->liveness_event_count, shows_no_task, NULL);
	return live->liveness_event_count == live->events.count;
}
