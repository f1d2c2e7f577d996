/*
 * Finds each sample's BPF records in its ring. A clock may interrupt another hook, and so come
 * between its records and its sample: each hook has a pairing of its own.
 */
#include "sources/live/internal.h"

/* After a tracepoint's sample come its twin's, a walk, and whatever interrupted them. */
#define RECORDS_AHEAD 12

bool op_live_take_bpf_record(struct op_live *live, uint32_t cpu, struct op_cursor bytes,
                             uint64_t *used_to)
{
	struct op_live_cpu *state = &live->cpus[cpu];
	const uint8_t hook = op_bpf_record_in(bytes, live->has_ids)->hook;

	if (op_bpf_read_wait(bytes, live->has_ids, &state->leaving_tid, &state->draw,
	                     &state->taken)) {
		memcpy(&state->drawn_at, bytes.at + sizeof(uint64_t) * (2 + live->has_ids),
		       sizeof(state->drawn_at));
		*used_to = state->samples.tail + bytes.left;
		return true;
	}
	if (hook >= OP_BPF_AT_TRACEPOINT)
		return true; /* its sample has looked ahead */
	const int added = op_bpf_pairing_add(&live->pairing[hook], bytes, live->has_ids);

	if (added > 0)
		live->pairing[hook].position = state->samples.tail;
	return added >= 0;
}

/* Returns NULL for any other record. */
static const struct op_channel *channel_of_sample(const struct op_live *live,
                                                  struct op_cursor bytes)
{
	if (((const struct perf_event_header *)(const void *)bytes.at)->type != PERF_RECORD_SAMPLE)
		return NULL;
	return live->has_ids
	               ? op_map_get(&live->channel_by_id, op_record_id(&live->writer->attr, bytes))
	               : live->writer;
}

/*
 * A walk is the sample's if no hit lies between the two. Returns false if the ring ends first. Only
 * one of a ring's records wraps, so none takes another's place in the scratch space.
 */
static bool look_ahead(struct op_live *live, const struct op_channel *channel, size_t size,
                       struct op_record *record)
{
	struct op_bpf_pairing *pairing = &live->pairing[OP_BPF_AT_TRACEPOINT];
	struct op_ring ring = live->cpus[record->cpu].samples;
	const uint64_t position = ring.tail;

	pairing->pending = false;
	for (int i = 0; i < RECORDS_AHEAD; i++) {
		ring.tail += size;

		const struct op_cursor bytes = op_ring_peek(&ring, live->scratch);

		if (!(size = bytes.left))
			return bytes.failed;
		if (!op_bpf_is_record(bytes, live->has_ids)) {
			if (channel_of_sample(live, bytes) == channel)
				break;
			continue;
		}
		const struct op_bpf_record *ahead = op_bpf_record_in(bytes, live->has_ids);

		if (ahead->kind == OP_BPF_RECORD_HIT) {
			if (ahead->sp <= position)
				op_bpf_pairing_join(pairing, &channel->attr, record);
			break;
		}
		if (ahead->hook == OP_BPF_AT_TRACEPOINT)
			op_bpf_pairing_add(pairing, bytes, live->has_ids);
	}
	return true;
}

/* Whether a clock's sample has interrupted another hook, whose own sample is yet to be written. */
static bool interrupts_last(struct op_live *live, size_t size, uint32_t cpu, uint64_t horizon)
{
	const struct op_bpf_pairing *overflow = &live->pairing[OP_BPF_AT_OVERFLOW];
	const struct op_bpf_pairing *uprobe = &live->pairing[OP_BPF_AT_UPROBE];

	if (!(overflow->pending && overflow->time > horizon) &&
	    !(uprobe->pending && uprobe->time > horizon))
		return false;
	struct op_ring ring = live->cpus[cpu].samples;

	for (int i = 0; i < RECORDS_AHEAD; i++) {
		ring.tail += size;

		const struct op_cursor bytes = op_ring_peek(&ring, live->scratch);

		if (!(size = bytes.left))
			return !bytes.failed;
		if (op_bpf_is_record(bytes, live->has_ids))
			continue;
		const struct op_channel *channel = channel_of_sample(live, bytes);

		if (channel && channel->hook != OP_BPF_AT_TIMER)
			break;
	}
	return false;
}

bool op_live_join_bpf(struct op_live *live, const struct op_channel *channel, size_t size,
                      struct op_record *record, uint64_t horizon)
{
	if (channel->hook == OP_BPF_AT_TRACEPOINT)
		return look_ahead(live, channel, size, record) || record->time <= horizon;
	if (channel->hook == OP_BPF_AT_TIMER && record->time > horizon &&
	    interrupts_last(live, size, record->cpu, horizon))
		return false;
	if (channel->evsel->class == OP_EVENT_IBS)
		record->sample.flags |= OP_SAMPLE_PRECISE;
	op_bpf_pairing_join(&live->pairing[channel->hook], &channel->attr, record);
	return true;
}

void op_live_forget_bpf_records(struct op_live *live)
{
	for (enum op_bpf_hook hook = 0; hook < OP_BPF_HOOKS; hook++)
		live->pairing[hook].pending = false;
}

void op_live_leave_bpf_records(struct op_live *live, struct op_ring *ring, uint64_t used_to,
                               uint64_t horizon)
{
	const bool sample_stays = op_ring_has_more(ring);

	for (enum op_bpf_hook hook = 0; hook < OP_BPF_AT_TRACEPOINT; hook++) {
		const struct op_bpf_pairing *pairing = &live->pairing[hook];

		if (pairing->pending && pairing->position >= used_to &&
		    (sample_stays || pairing->time > horizon))
			ring->tail = MIN(ring->tail, pairing->position);
	}
	op_live_forget_bpf_records(live);
}
