/* The groups of a recording: those that its header lists, and those that its samples read. */
#include "sources/replay/recording.h"

int op_header_take_groups(struct op_header *header, struct op_cursor in, struct op_error *err)
{
	for (uint32_t count = op_cursor_u32(&in); count && !in.failed; count--) {
		op_cursor_take(&in, op_cursor_u32(&in)); /* its name */

		const uint64_t leader = op_cursor_u32(&in);
		const uint64_t end = leader + op_cursor_u32(&in);

		for (uint64_t i = leader + 1; i < MIN(end, header->event_count); i++)
			header->events[i].leader = &header->events[leader];
	}
	return in.failed ? op_fail_damaged(err, "its list of groups is malformed") : 0;
}

void op_header_note_reads(struct op_header *header, const struct op_recorded_event *leader,
                          const struct op_record *record)
{
	struct op_group_walk walk = op_group_walk_start(&leader->attr, record);

	while (op_group_walk_next(&walk)) {
		struct op_recorded_event *member = op_map_get(&header->event_by_id, walk.id);

		if (walk.id && member && member != leader && !member->attr.sample_period) {
			member->leader = leader;
			member->is_read = true;
		}
	}
}

void op_recording_link_groups(struct op_recording *recording)
{
	const struct op_header *header = &recording->header;

	for (const struct op_recorded_event *event = header->events;
	     event < header->events + header->event_count; event++) {
		if (!event->leader || event->counter == OP_COUNTERS ||
		    event->leader->counter == OP_COUNTERS)
			continue;
		struct op_evsel *member = &recording->evsels[event->counter];
		struct op_evsel *leader = &recording->evsels[event->leader->counter];

		member->leader = op_leader_setting(leader->counter);
		leader->members |= 1U << member->counter;
		if (!op_evsel_samples(member))
			leader->reads |= 1U << leader->counter | 1U << member->counter;
	}
}

/* Each thread has totals of its own if the events are inherited. */
struct op_group_state *op_recording_read_group(const struct op_recording *recording,
                                               struct op_group_reads *reads,
                                               const struct op_recorded_event *leader,
                                               const struct op_record *record)
{
	struct op_group_walk walk = op_group_walk_start(&leader->attr, record);
	uint64_t totals[OP_NUMBERED_COUNTERS] = { 0 };
	uint64_t id = 0;

	while (op_group_walk_next(&walk)) {
		const struct op_recorded_event *member =
			op_map_get(&recording->header.event_by_id, walk.id);

		id = id ? id : walk.id;
		if (member && member->counter < OP_NUMBERED_COUNTERS)
			totals[member->counter] = walk.value;
	}
	const uint64_t key = op_hash_mix(op_hash_mix(id, leader->counter),
	                                 leader->attr.inherit ? record->sample.tid : 0);
	struct op_group_state *state = op_group_reads_state(reads, key, 0);

	if (state)
		op_group_advance(state, totals, state);
	return state;
}
