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

/* A group's read has the losses of its last inherited copy, and those are always 0. */
static bool hides_losses(const struct op_live *live)
{
	for (size_t i = 0; i < live->channel_count; i++)
		if (live->channels[i].attr.inherit &&
		    live->channels[i].attr.read_format & PERF_FORMAT_GROUP)
			return live->info.tasks_remain;
	return false;
}

bool op_live_find_hidden_losses(struct op_live *live)
{
	if (!hides_losses(live))
		return true;
	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++) {
		struct op_live_cpu *state = &live->cpus[cpu];
		struct op_ring *ring = &state->samples;

		if (ring->page && ring->page->data_tail != ring->tail)
			return false;
		if (!ring->was_over_half_full)
			continue;
		const int64_t untold = op_ring_untold_losses(ring, cpu, live->scratch);
		const uint64_t refused = live->bpf ? op_bpf_sampler_refused(live->bpf, cpu) : 0;
		const uint64_t not_samples = refused - MIN(refused, state->refused_told);

		op_ring_end(ring);
		ring->was_over_half_full = false;
		if (untold < 0)
			live->info.caveats |= OP_CAVEAT_UNREAD;
		else if ((uint64_t)untold > not_samples)
			state->lost_closed = MAX(state->lost_closed,
			                         state->lost_told + (uint64_t)untold - not_samples);
	}
	return true;
}
