/* Reads the live source's events, and scales those that shared a counter. */
#include "sources/live/internal.h"

/* Eight events that take turns on one counter get an eighth of the time each, so less is none. */
#define STARVED_SHARE 16

struct op_live_count op_live_count_of(struct op_live *live, const struct op_live_event *event)
{
	struct op_live_count count = { 0 };

	if (event->channel->attr.read_format & PERF_FORMAT_GROUP)
		return op_live_group_count_of(live, event);
	/* Shorter where the kernel does not count losses, and empty if the event never ran. */
	if (TEMP_FAILURE_RETRY(read(event->fd, &count, sizeof(count))) < 0)
		live->info.caveats |= OP_CAVEAT_UNREAD;
	return count;
}

/*
 * Some kernels also count as lost a few of a clock's expiries that they pass over, with an empty
 * ring and no BPF. Like the periods that a late timer skips, these show in the clock's value.
 */
void op_live_note_lost(struct op_live *live, const struct op_live_event *event,
                       struct op_live_count count)
{
	struct op_live_cpu *cpu = &live->cpus[event->cpu];
	const struct op_evsel *evsel = event->channel->evsel;

	if (!evsel || evsel->class != OP_EVENT_CLOCK || op_ring_may_have_overflowed(&cpu->samples))
		cpu->lost_closed += count.lost;
	if (event->channel->has_bpf && event->channel->samples_each_hit)
		cpu->hits_counted += count.value;
}

static void add_count(const struct op_channel *channel, const struct op_live_count *count,
                      struct op_reading readings[OP_COUNTERS])
{
	struct op_reading *reading = &readings[channel->evsel->counter];

	reading->value += count->value;
	reading->running_ns += count->running_ns;
	/*
	 * A task's event on one CPU is also "enabled" while the task runs on any other. So may a
	 * cgroup's be, on a CPU where it was running when an earlier event was closed.
	 */
	if (channel->scope == OP_SCOPE_CPU)
		reading->enabled_ns += count->enabled_ns;
}

/* A clock for any CPU is counted on the first, where every evsel has exactly one attr. */
static struct op_live_cpu *clock_cpu(struct op_live *live, const struct op_live_event *event)
{
	return &live->cpus[event->cpu == OP_ANY_CPU ? 0 : event->cpu];
}

static bool read_clock(struct op_live *live, struct op_live_event *event, void *argument UNUSED)
{
	if (event->channel->role == OP_ROLE_CLOCK)
		clock_cpu(live, event)->clock_ns += op_live_count_of(live, event).running_ns;
	return true;
}

static void read_clocks(struct op_live *live)
{
	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++)
		live->cpus[cpu].clock_ns = live->cpus[cpu].closed_clock_ns;
	op_live_visit(live, 0, read_clock, NULL);
}

/* A group gets counters as a whole. */
static bool may_be_multiplexed(const struct op_channel *channel)
{
	const struct op_channel_group *group = &channel->group;
	bool hardware = (group->leader ?: channel->evsel)->class == OP_EVENT_HARDWARE;

	for (const struct op_channel *at = group->members; at < group->end; at++)
		hardware |= at->evsel && at->evsel->class == OP_EVENT_HARDWARE;
	return hardware;
}

static void add_target_time(const struct op_live *live, const struct op_channel *channel,
                            struct op_reading *reading)
{
	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++)
		if (op_pmu_setup_cpu(live->pmu, channel->evsel, cpu) == channel->pmu_attr)
			reading->enabled_ns += live->cpus[cpu].clock_ns;
}

/* Whether it samples a CPU's hardware event, while another channel counts for the tasks. */
static bool is_separate_sampler(const struct op_channel *channel)
{
	return channel->evsel && channel->evsel->class == OP_EVENT_HARDWARE &&
	       (channel->writes || channel->group.is_shared) && !channel->counts &&
	       !channel->original;
}

/* Adds the tasks' time on the sampler's CPU, by the share in which the sampler had no counter. */
static void add_unsampled_time(struct op_live *live, const struct op_live_event *event,
                               struct op_reading *reading)
{
	const struct op_live_count count = op_live_count_of(live, event);

	if (count.running_ns < count.enabled_ns)
		reading->unsampled_ns +=
			(uint64_t)((long double)live->cpus[event->cpu].clock_ns *
		                   (count.enabled_ns - count.running_ns) / count.enabled_ns);
}

/*
 * The kernel gives counters to a CPU's events before a task's, and the two sets do not take turns.
 * A counting event that its own sampler starves has run only in the moment before that started,
 * which is too short to scale from.
 */
static void check_for_starvation(struct op_reading *reading)
{
	const uint64_t sampled_ns =
		reading->enabled_ns - MIN(reading->unsampled_ns, reading->enabled_ns);

	if (reading->running_ns > sampled_ns / STARVED_SHARE)
		return;
	reading->only_sampled = sampled_ns > 0;
	reading->running_ns = sampled_ns;
	reading->value = reading->unsampled_ns = 0;
}

static bool read_event(struct op_live *live, struct op_live_event *event, void *argument)
{
	struct op_reading *readings = argument;

	if (event->channel->counts) {
		const struct op_live_count count = op_live_count_of(live, event);

		add_count(event->channel, &count, readings);
	} else if (is_separate_sampler(event->channel)) {
		add_unsampled_time(live, event, &readings[event->channel->evsel->counter]);
	}
	return true;
}

void op_live_count_moved_clocks(struct op_live *live)
{
	uint64_t ns;

	if (!live->storm.moved_at || live->stopped)
		return;
	if (!op_target_clock_take(live->storm.clock, &ns))
		live->info.caveats |= OP_CAVEAT_UNREAD;
	for (size_t i = 0; i < live->channel_count; i++) {
		if (!live->channels[i].counts || live->channels[i].scope != OP_SCOPE_TASK)
			continue;
		struct op_reading *reading = &live->closed[live->channels[i].evsel->counter];

		reading->value += ns;
		reading->running_ns += ns;
	}
}

void op_live_read(struct op_source *source, struct op_reading readings[OP_COUNTERS])
{
	struct op_live *live = CONTAINER_OF(source, struct op_live, source);

	op_live_count_moved_clocks(live);
	memcpy(readings, live->closed, sizeof(live->closed));
	read_clocks(live);
	op_live_visit(live, 0, read_event, readings);
	for (size_t i = 0; i < live->channel_count; i++) {
		const struct op_channel *channel = &live->channels[i];

		if (channel->counts && channel->scope != OP_SCOPE_CPU && !channel->original &&
		    may_be_multiplexed(channel))
			add_target_time(live, channel, &readings[channel->evsel->counter]);
	}
	for (size_t i = 0; i < live->channel_count; i++) {
		const struct op_channel *channel = &live->channels[i];

		if (is_separate_sampler(channel) && channel->pmu_attr == &channel->evsel->attrs[0])
			check_for_starvation(&readings[channel->evsel->counter]);
	}
	for (struct op_reading *reading = readings; reading < readings + OP_COUNTERS; reading++) {
		if (reading->enabled_ns <= reading->running_ns)
			reading->enabled_ns = reading->running_ns;
		else if (reading->running_ns)
			reading->value = (uint64_t)((long double)reading->value *
			                            reading->enabled_ns / reading->running_ns);
	}
}

void op_live_retire_event(struct op_live *live, struct op_live_event *event)
{
	const struct op_live_count count = op_live_count_of(live, event);

	if (event->channel->counts)
		add_count(event->channel, &count, live->closed);
	if (event->channel->role == OP_ROLE_CLOCK)
		clock_cpu(live, event)->closed_clock_ns += count.running_ns;
	if (event->channel->writes)
		op_live_note_lost(live, event, count);
	op_close(&event->fd);
	op_close(&event->leader);
}

void op_live_detach_cpu(struct op_live *live, uint32_t cpu)
{
	size_t kept = 0;

	for (size_t i = 0; i < live->events.count; i++) {
		struct op_live_event event = live->events.items[i];

		if (event.cpu != cpu || event.channel->scope == OP_SCOPE_TASK)
			live->events.items[kept++] = event;
		else
			op_live_retire_event(live, &event);
	}
	live->events.count = kept;
	live->liveness_event_count = 0;
	live->cpus[cpu].attached = false;
}
