/* Opens the live source's rings and events. */
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "pmu/perf_open.h"
#include "sources/live/internal.h"

#define MAX_RING_BYTES (1024 * MIB)
/* Of side-band records, where bystanders write them too: for one CPU, and for all together. */
#define STORM_RING_BYTES (8 * MIB)
#define STORM_RINGS_BYTES (64 * MIB)
/* What sample_id_all appends to every record that is not a sample. */
#define SAMPLE_ID_FIELDS                                                                           \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |             \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

static int open_ring(struct op_live *live, struct op_ring *ring, uint32_t cpu, size_t size,
                     size_t watermark)
{
	struct epoll_event readable = { .events = EPOLLIN };

	if (ring->page)
		return 0;
	const int result = op_ring_open(ring, cpu, size, watermark);

	if (result < 0)
		return result;
	return epoll_ctl(live->source.fd, EPOLL_CTL_ADD, ring->fd, &readable) < 0 ? -errno : 0;
}

/* A mapping's record holds a whole path. */
static size_t min_sideband_bytes(void)
{
	return MAX(8 * KIB, (size_t)getpagesize());
}

static int open_cpu_rings(struct op_live *live, uint32_t cpu)
{
	struct op_live_cpu *state = &live->cpus[cpu];
	const size_t size = live->info.ring_bytes;
	/* One of these two wakes at once, so that a file is pinned before its process has gone. */
	int result = open_ring(live, &state->sideband, cpu, live->sideband_ring_bytes,
	                       live->has_doorbells ? live->sideband_ring_bytes / 16 : 1);

	if (result == 0 && live->has_doorbells)
		result = open_ring(live, &state->doorbell.ring, cpu, min_sideband_bytes(), 1);
	if (result == 0 && live->follows_members)
		result = open_ring(live, &state->coverage, cpu, live->sideband_ring_bytes,
		                   live->sideband_ring_bytes / 4);
	if (result < 0 || !live->writer || !(op_live_samples_cpu(live, cpu) || live->plan.wakeups))
		return result;
	return open_ring(live, &state->samples, cpu, size, MIN(size / 4, MIB));
}

static int try_rings(struct op_live *live, const struct op_cpuset *cpus)
{
	int result = 0;

	for (uint32_t cpu = 0; cpu < live->cpu_end && result == 0; cpu++)
		if (op_cpuset_has(cpus, cpu))
			result = open_cpu_rings(live, cpu);
	for (uint32_t cpu = 0; cpu < live->cpu_end && result < 0; cpu++) {
		op_ring_close(&live->cpus[cpu].samples);
		op_ring_close(&live->cpus[cpu].sideband);
		op_ring_close(&live->cpus[cpu].coverage);
		op_ring_close(&live->cpus[cpu].doorbell.ring);
	}
	return result;
}

/* Halves the larger kind of ring, unless the user set its size. */
static bool shrink_rings(struct op_live *live)
{
	const bool samples_can =
		!live->plan.ring_samples && live->info.ring_bytes > op_live_min_ring_bytes(live);
	const bool sideband_can = live->sideband_ring_bytes > min_sideband_bytes();

	if (samples_can && (!sideband_can || live->info.ring_bytes >= live->sideband_ring_bytes))
		live->info.ring_bytes /= 2;
	else if (sideband_can)
		live->sideband_ring_bytes /= 2;
	return samples_can || sideband_can;
}

static int refuse_rings(const struct op_live *live, int code, struct op_error *err)
{
	struct rlimit locked = { 0 };

	if (code == EACCES || code == ENOSYS)
		return op_pmu_explain(live->pmu, &live->plan.evsels[0], code, err);
	if (code != EPERM)
		return op_fail_system(err, code, "cannot make rings of %zu KiB a CPU",
		                      live->info.ring_bytes / KIB);
	getrlimit(RLIMIT_MEMLOCK, &locked);
	return op_fail(err, EPERM,
	               "rings of %zu KiB a CPU are past the limit on locked memory; lower "
	               "cpu_buffer_size, or raise RLIMIT_MEMLOCK (ulimit -l, now %llu KiB) or "
	               "kernel.perf_event_mlock_kb",
	               live->info.ring_bytes / KIB, (unsigned long long)locked.rlim_cur / KIB);
}

/*
 * A run that traces the scheduler for some pids gets every process's records, yet its user has
 * nothing to narrow. So its rings outlast a bystander's storm while the run's thread is held up.
 */
static size_t wanted_sideband_bytes(const struct op_live *live, uint32_t cpu_count)
{
	const size_t usual = cpu_count > 16 ? 128 * KIB : 256 * KIB;
	size_t size = live->marks ? STORM_RING_BYTES : usual;

	while (size > usual && size * cpu_count > STORM_RINGS_BYTES)
		size /= 2;
	return size;
}

int op_live_open_rings(struct op_live *live, const struct op_cpuset *cpus, struct op_error *err)
{
	const uint32_t count = MAX(op_cpuset_count(cpus), 1);
	const size_t max = live->plan.max_ring_bytes;
	const size_t doorbell_bytes = live->has_doorbells ? min_sideband_bytes() : 0;
	int result;

	/* A run that only counts needs records of forks while it attaches, and none later. */
	live->sideband_ring_bytes = op_live_follows_tasks(live) ? 64 * KIB : (size_t)getpagesize();
	if (live->writer) {
		live->sideband_ring_bytes = wanted_sideband_bytes(live, count);
		live->info.ring_bytes =
			MAX(op_live_wanted_ring_bytes(live, count), op_live_min_ring_bytes(live));
	}
	if (live->info.ring_bytes > MAX_RING_BYTES)
		return op_fail(err, ERANGE,
		               "cpu_buffer_size needs a ring of over %zu MiB a CPU; lower it",
		               MAX_RING_BYTES / MIB);
	while (max &&
	       (live->info.ring_bytes + live->sideband_ring_bytes + doorbell_bytes) * count > max)
		if (!shrink_rings(live))
			return op_fail(err, EDQUOT,
			               "the rings do not fit in the limit max_memory; lower "
			               "cpu_buffer_size, buffer_size or profile_memory");
	while ((result = try_rings(live, cpus)) == -EPERM && shrink_rings(live))
		live->info.caveats |= OP_CAVEAT_SMALL_RINGS;
	return result < 0 ? refuse_rings(live, -result, err) : 0;
}

bool op_live_belongs_on(const struct op_live *live, const struct op_channel *channel, uint32_t cpu)
{
	if (channel->dormant && channel->scope != OP_SCOPE_TASK)
		return false;
	if (channel->role == OP_ROLE_EVSEL &&
	    op_pmu_setup_cpu(live->pmu, channel->evsel, cpu) != channel->pmu_attr)
		return false;
	/* A task may fork, map a file or wake on a CPU that is not sampled. */
	return op_live_samples_cpu(live, cpu) || channel->role == OP_ROLE_SIDEBAND ||
	       channel->role == OP_ROLE_WAKEUPS || channel->role == OP_ROLE_CANARY ||
	       channel->role == OP_ROLE_COVERAGE || channel->role == OP_ROLE_DOORBELL ||
	       channel->role == OP_ROLE_TASK_EVENTS;
}

/* NULL for a channel that writes nothing. */
static const struct op_ring *ring_of(const struct op_live *live, const struct op_channel *channel,
                                     uint32_t cpu)
{
	if (channel->writes)
		return &live->cpus[cpu].samples;
	if (channel->role == OP_ROLE_COVERAGE)
		return &live->cpus[cpu].coverage;
	if (channel->role == OP_ROLE_DOORBELL)
		return &live->cpus[cpu].doorbell.ring;
	return channel->role == OP_ROLE_SIDEBAND || channel->role == OP_ROLE_TASK_EVENTS
	               ? &live->cpus[cpu].sideband
	               : NULL;
}

static int connect_event(struct op_live *live, struct op_channel *channel, int fd, uint32_t cpu)
{
	const struct op_ring *ring = ring_of(live, channel, cpu);
	uint64_t id;

	if (ring && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
		return op_negative(errno);
	if (channel->role == OP_ROLE_TASK_EVENTS)
		return op_task_events_connect(live->task_events, cpu, fd);
	const int result = channel->role == OP_ROLE_PATHS ? op_paths_connect(live->paths, cpu, fd)
	                   : channel->evsel               ? op_evsel_set_filter(channel->evsel, fd)
	                                                  : 0;

	if (result < 0)
		return result;
	if (!channel->writes || !live->has_ids)
		return 0;
	if (ioctl(fd, PERF_EVENT_IOC_ID, &id) < 0)
		return op_negative(errno);
	return op_map_put(&live->channel_by_id, id, channel) ? 0 : -ENOMEM;
}

/*
 * Opens one event, in the group whose descriptor is `group`, or -1. `target` is a thread, a
 * cgroup's descriptor or -1, as the channel's scope has it.
 */
static int open_in_group(struct op_live *live, struct op_channel *channel, int target, uint32_t cpu,
                         int group)
{
	const unsigned long flags = channel->scope == OP_SCOPE_CGROUP ? PERF_FLAG_PID_CGROUP : 0;
	struct perf_event_attr attr = channel->attr;
	AUTO_CLOSE int leader = -1;

	if (!OP_VECTOR_RESERVE(&live->events, live->events.count + 1))
		return -ENOMEM;
	live->has_new_events = true;
	attr.enable_on_exec &= !live->started;
	if (channel->pmu_attr && channel->pmu_attr->has_leader) {
		struct perf_event_attr first = channel->pmu_attr->leader;

		first.disabled = first.use_clockid = 1;
		first.clockid = attr.clockid;
		first.inherit = attr.inherit;
		first.inherit_thread = attr.inherit_thread;
		first.enable_on_exec = attr.enable_on_exec;
		/* From Linux 6.16 only a group's leader logs throttling, so it needs the ring. */
		first.sample_id_all = attr.sample_id_all;
		first.sample_type = attr.sample_type & SAMPLE_ID_FIELDS;
		leader = op_perf_open(&first, target, (int)cpu, -1, flags);

		const int result = leader < 0 ? leader : connect_event(live, channel, leader, cpu);

		if (result < 0)
			return result;
	}
	AUTO_CLOSE int fd =
		op_perf_open(&attr, target, (int)cpu, leader < 0 ? group : leader, flags);
	int result = fd < 0 ? fd : connect_event(live, channel, fd, cpu);

	if (result == 0)
		result = channel->hook == OP_BPF_AT_SWITCH
		                 ? op_live_connect_scheduler(live, cpu, fd)
		                 : op_live_attach_bpf(live, channel, fd);
	if (result == 0)
		live->events.items[live->events.count++] =
			(struct op_live_event){ channel, cpu, op_take_fd(&fd), op_take_fd(&leader),
			                        attr.enable_on_exec };
	return result;
}

/* Opening a member fails if its task has just swapped contexts with a new child. */
#define OPEN_ATTEMPTS 4

/* On a hybrid CPU a hardware member has a channel for each type of core. */
static bool joins(const struct op_live *live, const struct op_channel *member,
                  const struct op_channel *leader, uint32_t cpu)
{
	if (cpu != OP_ANY_CPU)
		return op_live_belongs_on(live, member, cpu);
	return member->evsel->attr_count == 1 ||
	       strcmp(member->pmu_attr->device, leader->pmu_attr->device) == 0;
}

static int try_group(struct op_live *live, struct op_channel *leader, int target, uint32_t cpu)
{
	const size_t first = live->events.count;
	int result = open_in_group(live, leader, target, cpu, -1);

	for (struct op_channel *member = leader->group.members;
	     result == 0 && member < leader->group.end; member++) {
		if (joins(live, member, leader, cpu))
			result = open_in_group(live, member, target, cpu,
			                       live->events.items[first].fd);
		if (result < 0)
			live->refused_member = member;
	}
	/* These are in the caller's descriptor table, which the events do not name yet. */
	while (result < 0 && live->events.count > first)
		op_close(&live->events.items[--live->events.count].fd);
	return result;
}

static int open_group(struct op_live *live, struct op_channel *leader, int target, uint32_t cpu)
{
	int result = try_group(live, leader, target, cpu);

	for (int i = 1; i < OPEN_ATTEMPTS && result == -EINVAL && live->refused_member; i++) {
		live->refused_member = NULL;
		result = try_group(live, leader, target, cpu);
	}
	return result;
}

int op_live_open_event(struct op_live *live, struct op_channel *channel, int target, uint32_t cpu)
{
	live->refused_member = NULL;
	if (!channel->group.leader)
		return open_in_group(live, channel, target, cpu, -1);
	return op_channel_is_member(channel) ? 0 : open_group(live, channel, target, cpu);
}

int op_live_refuse_event(const struct op_live *live, const struct op_channel *channel, int target,
                         int code, struct op_error *err)
{
	const bool denied = code == EACCES || code == EPERM;

	if (live->refused_member)
		channel = live->refused_member;
	if (channel->evsel && code != EMFILE && code != ENFILE && code != ENOMEM) {
		if (op_pmu_probe_filter(live->pmu, channel->evsel, err) == 0)
			(live->refused_member ? op_pmu_explain_member : op_pmu_explain)(
				live->pmu, channel->evsel, code, err);
		if (channel->evsel->counter < OP_NUMBERED_COUNTERS)
			op_error_prefix(err, "counter %u", channel->evsel->counter);
		return op_negative(err->code);
	}
	if (denied && channel->scope == OP_SCOPE_TASK)
		return op_fail(
			err, EACCES,
			"not permitted to profile pid %d; name processes of your own in pids, "
			"or mount as root",
			target);
	if (denied)
		return op_fail(err, EACCES,
		               "not permitted to profile whole CPUs or cgroups "
		               "(kernel.perf_event_paranoid); write your own processes to pids, or "
		               "mount as root");
	return op_fail_system(err, code, "cannot open perf event number %zu",
	                      live->events.count + 1);
}

static bool close_event(struct op_live *live UNUSED, struct op_live_event *event,
                        void *argument UNUSED)
{
	op_close(&event->fd);
	op_close(&event->leader);
	return true;
}

void op_live_close_events(struct op_live *live, size_t first)
{
	op_live_visit(live, first, close_event, NULL);
	live->events.count = first;
}

void op_live_drop_closed(struct op_live *live)
{
	size_t kept = 0;

	for (size_t i = 0; i < live->events.count; i++)
		if (live->events.items[i].fd >= 0)
			live->events.items[kept++] = live->events.items[i];
	live->events.count = kept;
	live->liveness_event_count = 0;
}

int op_live_open_on_cpus(struct op_live *live, struct op_channel *channel)
{
	const int target = channel->scope == OP_SCOPE_CGROUP ? live->plan.cgroup : -1;
	const size_t first = live->events.count;
	int result = 0;

	for (uint32_t cpu = 0; cpu < live->cpu_end && result == 0; cpu++)
		if (live->cpus[cpu].attached && op_live_belongs_on(live, channel, cpu))
			result = op_live_open_event(live, channel, target, cpu);
	if (result < 0)
		op_live_close_events(live, first);
	return result;
}

int op_live_attach_cpu(struct op_live *live, uint32_t cpu, struct op_error *err)
{
	const size_t before = live->events.count;
	int result = open_cpu_rings(live, cpu);

	if (result < 0)
		return refuse_rings(live, -result, err);
	if ((result = op_live_open_bpf_output(live, cpu)) < 0)
		return op_fail_system(err, -result, "cannot open an event for BPF's output");
	for (size_t i = 0; i < live->channel_count; i++) {
		struct op_channel *channel = &live->channels[i];
		const int target = channel->scope == OP_SCOPE_CGROUP ? live->plan.cgroup : -1;

		if (channel->scope == OP_SCOPE_TASK || !op_live_belongs_on(live, channel, cpu))
			continue;
		if ((result = op_live_open_event(live, channel, target, cpu)) < 0) {
			result = op_live_refuse_event(live, channel, target, -result, err);
			op_live_close_events(live, before);
			return result;
		}
	}
	live->cpus[cpu].attached = true;
	return 0;
}

struct starting {
	bool clocks;
	int result;
};

static bool start_event(struct op_live *live, struct op_live_event *event, void *argument)
{
	const struct op_channel *channel = event->channel;
	struct starting *starting = argument;

	if (channel->replaced && op_channel_is_paced(channel))
		op_pmu_stop(live->pmu, event->fd);
	else if ((channel->role == OP_ROLE_CLOCK) == starting->clocks && channel->attr.disabled &&
	         !event->starts_on_exec && !channel->dormant)
		starting->result = op_pmu_start(live->pmu, event->fd);
	return starting->result >= 0;
}

int op_live_start_events(struct op_live *live, size_t first, struct op_error *err)
{
	/* Clocks start last and stop first, so that an event that always ran is never scaled. */
	for (int clocks = 0; clocks < 2; clocks++) {
		struct starting starting = { clocks };

		op_live_visit(live, first, start_event, &starting);
		if (starting.result < 0)
			return op_fail_system(err, -starting.result, "cannot start a perf event");
	}
	return 0;
}
