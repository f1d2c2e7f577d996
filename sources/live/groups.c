/*
 * Groups in the live source. A group's channels lie side by side, the leader's first, and have one
 * scope.
 *
 * Before Linux 6.12, an event that tasks inherit cannot read its group into a sample. Such a group
 * is then shared: it is opened on whole CPUs, with one more member that reads it at every context
 * switch, so that each count is still credited to the thread that caused it.
 */
#include "pmu/perf_open.h"
#include "sources/live/internal.h"

/* Opening a member fails if its task has just swapped contexts with a new child. */
#define OPEN_ATTEMPTS 4

/* The kernel's ids of events, which key the other states, never get this high. */
#define CPU_KEY (UINT64_C(1) << 63)
#define THREAD_KEY (UINT64_C(1) << 62)

bool op_live_can_read_inherited(void)
{
	struct perf_event_attr attr = op_dummy_attr();

	attr.inherit = 1;
	attr.sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID;

	AUTO_CLOSE int fd = op_perf_open(&attr, 0, -1, -1, 0);

	return fd != -EINVAL;
}

static bool is_in_group(const struct op_evsel *evsel, const struct op_evsel *leader)
{
	return evsel == leader || leader->members >> evsel->counter & 1;
}

static void add_switch_reader(struct op_live *live, enum op_scope scope)
{
	struct op_channel *channel = op_live_add_channel(live, OP_ROLE_GROUP_READER, scope);

	channel->attr.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
	channel->attr.sample_period = 1;
	channel->attr.exclude_kernel = 0;
	channel->writes = true;
}

static void add_group(struct op_live *live, const struct op_evsel *leader, enum op_scope scope,
                      bool writes, bool counts)
{
	const size_t first = live->channel_count;

	op_live_add_evsel(live, leader, scope, writes && op_evsel_samples(leader), counts);
	const size_t first_member = live->channel_count;

	for (size_t i = 0; i < live->plan.evsel_count; i++) {
		const struct op_evsel *member = &live->plan.evsels[i];

		if (member != leader && is_in_group(member, leader))
			op_live_add_evsel(live, member, scope, writes && op_evsel_samples(member),
			                  counts);
	}
	if (!counts)
		add_switch_reader(live, scope);
	for (size_t i = first; i < live->channel_count; i++)
		live->channels[i].group = (struct op_channel_group){
			.leader = leader,
			.members = &live->channels[first_member],
			.end = &live->channels[live->channel_count],
			.is_shared = !counts,
		};
}

int op_live_place_group(struct op_live *live, const struct op_evsel *leader, enum op_scope own,
                        struct op_error *err)
{
	const bool is_shared =
		own == OP_SCOPE_TASK && leader->reads && !op_live_can_read_inherited();
	bool has_uprobe = false;

	for (size_t i = 0; i < live->plan.evsel_count; i++)
		has_uprobe |= is_in_group(&live->plan.evsels[i], leader) &&
		              live->plan.evsels[i].class == OP_EVENT_UPROBE;
	if (leader->whole_cpus_only && own != OP_SCOPE_CPU)
		return op_fail(
			err, EINVAL,
			"the group of '%s' counts for whole CPUs, and cannot tell tasks apart; "
			"write all to pids and cgroup",
			leader->name);
	if (has_uprobe && (is_shared || live->follows_members))
		return op_fail(
			err, EOPNOTSUPP,
			"counter %u: a group with a uprobe needs Linux 6.12 and pids, or else "
			"the whole machine; write none to leader",
			leader->counter);
	if (is_shared && !op_kernel_mode_is_permitted())
		return op_fail(
			err, EACCES,
			"counter %u: before Linux 6.12, reading a group at its leader's samples "
			"takes whole CPUs; mount as root, or let the members sample",
			leader->counter);
	if (is_shared) {
		add_group(live, leader, live->plan.cgroup >= 0 ? OP_SCOPE_CGROUP : OP_SCOPE_CPU,
		          true, false);
		live->info.lost_is_bound = true;
	}
	add_group(live, leader, own, !is_shared, true);
	return 0;
}

static bool can_take_any_cpu(const struct op_channel_group *group)
{
	bool can = (group->members - 1)->any_cpu;

	for (const struct op_channel *member = group->members; member < group->end; member++)
		can &= member->any_cpu && member->evsel->attr_count == group->leader->attr_count;
	return can;
}

void op_live_finish_groups(struct op_live *live)
{
	for (size_t i = 0; i < live->channel_count; i++) {
		struct op_channel *channel = &live->channels[i];
		const struct op_evsel *leader = channel->group.leader;

		if (!leader)
			continue;
		channel->any_cpu = channel->any_cpu && can_take_any_cpu(&channel->group);
		if (op_channel_is_member(channel))
			channel->attr.disabled = channel->attr.enable_on_exec = 0;
		if (channel->writes && leader->reads &&
		    (!channel->evsel || channel->evsel == leader)) {
			channel->attr.sample_type |= PERF_SAMPLE_READ | PERF_SAMPLE_STREAM_ID;
			channel->attr.read_format |= PERF_FORMAT_GROUP;
		}
	}
}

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
	int result = op_live_open_one(live, leader, target, cpu, -1);

	for (struct op_channel *member = leader->group.members;
	     result == 0 && member < leader->group.end; member++) {
		if (joins(live, member, leader, cpu))
			result = op_live_open_one(live, member, target, cpu,
			                          live->events.items[first].fd);
		if (result < 0)
			live->refused_member = member;
	}
	/* These are in the caller's descriptor table, which the events do not name yet. */
	while (result < 0 && live->events.count > first)
		op_close(&live->events.items[--live->events.count].fd);
	return result;
}

int op_live_open_group(struct op_live *live, struct op_channel *leader, int target, uint32_t cpu)
{
	int result = try_group(live, leader, target, cpu);

	for (int i = 1; i < OPEN_ATTEMPTS && result == -EINVAL && live->refused_member; i++) {
		live->refused_member = NULL;
		result = try_group(live, leader, target, cpu);
	}
	return result;
}

struct op_live_count op_live_group_count_of(struct op_live *live, const struct op_live_event *event)
{
	uint64_t words[3 + 2 * (OP_NUMBERED_COUNTERS + 1)] = { 0 };
	const bool has_lost = event->channel->attr.read_format & PERF_FORMAT_LOST;

	if (TEMP_FAILURE_RETRY(read(event->fd, words, sizeof(words))) < 0)
		live->info.caveats |= OP_CAVEAT_UNREAD;
	/* Only the first event of a group and the last are read like this. */
	const uint64_t index = event->channel->evsel ? 0 : MIN(words[0] - 1, OP_NUMBERED_COUNTERS);
	const uint64_t *own = &words[3 + index * (1 + has_lost)];

	return (struct op_live_count){ own[0], words[1], words[2], has_lost ? own[1] : 0 };
}

/* Members were opened in the order of their counters. */
static void read_totals(const struct op_channel *channel, const struct op_record *record,
                        uint64_t totals[OP_NUMBERED_COUNTERS])
{
	const struct op_evsel *leader = channel->group.leader;
	struct op_group_walk walk = op_group_walk_start(&channel->attr, record);

	op_group_walk_next(&walk);
	totals[leader->counter] = walk.value;
	for (uint32_t i = 0; i < OP_NUMBERED_COUNTERS; i++)
		if (leader->members >> i & 1 && op_group_walk_next(&walk))
			totals[i] = walk.value;
}

static uint64_t place_of(uint32_t cpu, uint32_t leader)
{
	return (uint64_t)cpu * OP_NUMBERED_COUNTERS + leader;
}

struct op_group_state *op_live_read_group(struct op_live *live, const struct op_channel *channel,
                                          const struct op_record *record, bool is_target)
{
	struct op_group_reads *reads = &live->group_reads;
	const uint64_t place = place_of(record->cpu, channel->group.leader->counter);
	const uint32_t tid = record->sample.tid;
	uint64_t totals[OP_NUMBERED_COUNTERS] = { 0 };
	struct op_group_state *state;
	struct op_group_state *owner;

	op_group_reads_sweep(reads);
	if (channel->group.is_shared) {
		state = op_group_reads_state(reads, CPU_KEY | place, 0);
		owner = is_target ? op_group_reads_state(
					    reads, THREAD_KEY | (uint64_t)tid << 24 | place, tid)
		                  : NULL;
	} else {
		owner = state = op_group_reads_state(reads, record->stream_id,
		                                     channel->scope == OP_SCOPE_TASK ? tid : 0);
	}
	if (!state || (is_target && !owner)) {
		live->info.caveats |= OP_CAVEAT_UNREAD;
		owner = NULL;
	}
	read_totals(channel, record, totals);
	if (state)
		op_group_advance(state, totals, owner);
	return owner;
}

void op_live_lose_track_of_groups(struct op_live *live, uint32_t cpu)
{
	for (uint32_t leader = 0; leader < OP_NUMBERED_COUNTERS; leader++) {
		struct op_group_state *state =
			op_map_get(&live->group_reads.states, CPU_KEY | place_of(cpu, leader));

		if (state)
			state->lost_track = true;
	}
}
