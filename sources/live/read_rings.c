/* Moves records from the kernel's rings into the merge queue. */
#include "sources/live/internal.h"
#include "sources/live/repeats.h"
#include "sources/perf_record.h"

/* A record is stamped before it is written; by this much later, it has been. */
#define IN_FLIGHT_NS (5 * NS_PER_MS)
#define PREFETCH_BYTES KIB
#define LINE_BYTES 64

static bool enqueue_wakeup(const struct op_live *live, struct op_sink *sink,
                           struct op_record *record)
{
	struct op_sideband sideband = { record->time, OP_SIDEBAND_WOKEN, record->cpu, .name = "" };

	op_cursor_take(&record->raw, live->plan.woken_offset);
	sideband.tid = op_cursor_u32(&record->raw);
	return op_merge_queue_add_sideband(sink->merge_queue, &sideband);
}

/* Whole CPUs bring everyone's samples, which would crowd out those that wait for an index. */
static bool is_untracked(const struct op_live *live, const struct op_sample *sample)
{
	return live->plan.pid_count && sample->time <= live->targets_known_to &&
	       !live->info.lost_sideband && !op_live_may_be_target(live, sample->pid);
}

static ALWAYS_INLINE bool enqueue_sample(struct op_live *live, struct op_sink *sink,
                                         struct op_fast_path *fast_path,
                                         const struct op_evsel *evsel, struct op_record *record)
{
	struct op_sample *sample = &record->sample;

	sample->counter = (uint8_t)evsel->counter;
	/* BPF knows the targets also when records of forks are missing. */
	if (live->marks ? !op_bpf_targets_have(live->marks, sample->pid)
	                : is_untracked(live, sample)) {
		if (live->bpf && is_untracked(live, sample))
			op_bpf_sampler_set_bystander(live->bpf, sample->pid, true);
		return true;
	}
	if (evsel->class == OP_EVENT_OFF_CPU)
		sample->flags |= OP_SAMPLE_SWITCH | (live->scheduler ? OP_SAMPLE_TRACED : 0);
	else if (!op_dither_keeps(&live->dithers[evsel->counter], sample) ||
	         !op_pmu_handle_sample(live->pmu, evsel, record->raw, sample))
		return true;
	if (!op_fast_path_take(fast_path, sink, sample)) {
		/* A record that wraps round its ring has been put together in the scratch space. */
		const uintptr_t stack = (uintptr_t)sample->capture.stack;
		const bool in_ring = stack - (uintptr_t)live->scratch >= OP_RECORD_MAX &&
		                     !(live->bpf && stack - (uintptr_t)live->pairing <
		                                            OP_BPF_HOOKS * sizeof(*live->pairing));

		if (!(in_ring ? op_merge_queue_add_borrowed
		              : op_merge_queue_add_sample)(sink->merge_queue, sample))
			return false;
	}
	sink->received[record->cpu]++;
	live->cpus[record->cpu].taken++;
	live->cpus[record->cpu].since_redraw[evsel->counter]++;
	return true;
}

/* The same, for a sample that reads its group or has fields. */
static NOINLINE bool enqueue_with_extras(struct op_live *live, struct op_sink *sink,
                                         struct op_fast_path *fast_path,
                                         const struct op_channel *channel, struct op_record *record)
{
	const struct op_evsel *evsel = channel->evsel;
	const uint64_t taken = live->cpus[record->cpu].taken;
	struct op_group_state *group =
		evsel->reads ? op_live_read_group(live, channel, record,
	                                          !is_untracked(live, &record->sample))
			     : NULL;

	if (group)
		op_group_attach(group, evsel->reads, record);
	op_paths_add_fields(live->paths, &evsel->format, record);
	const bool queued = enqueue_sample(live, sink, fast_path, evsel, record);

	/* The counts of a sample that was dropped, or must wait, stay for the next. */
	if (live->cpus[record->cpu].taken != taken)
		op_group_settle(group);
	return queued;
}

static void note_throttling(struct op_live *live, uint32_t counter, const struct op_record *record)
{
	uint64_t *since = &live->cpus[record->cpu].throttled_at[counter];

	if (record->kind == OP_RECORD_THROTTLE)
		live->closed[counter].throttled++;
	else if (*since && record->time > *since)
		live->closed[counter].throttled_ns += record->time - *since;
	*since = record->kind == OP_RECORD_THROTTLE ? record->time : 0;
}

static bool enqueue_sideband(struct op_live *live, struct op_sink *sink, struct op_record *record)
{
	if (record->kind == OP_RECORD_LOST)
		record->sideband = (struct op_sideband){ record->time, OP_SIDEBAND_LOST,
			                                 record->cpu, .name = "" };
	else if (record->kind != OP_RECORD_SIDEBAND ||
	         (live->marks && op_live_is_bystanders(live, &record->sideband)))
		return true;
	if (live->follows_members && record->sideband.kind != OP_SIDEBAND_LEFT) {
		op_live_note_member(live, &record->sideband);
		if (!live->writer)
			return true;
	}
	if (!op_live_enqueue_sideband(live, sink, &record->sideband))
		return false;
	if (record->kind == OP_RECORD_LOST)
		live->info.lost_sideband += record->lost;
	else if (live->channels[0].scope == OP_SCOPE_TASK || record->time < live->storm.moved_at)
		op_live_note_set_id(live, &record->sideband);
	return true;
}

/* Gives the record of a context switch what BPF said of it. */
static bool enqueue_switch(struct op_live *live, struct op_sink *sink, struct op_record *record)
{
	struct op_live_cpu *state = &live->cpus[record->cpu];
	struct op_sideband *sideband = &record->sideband;

	sideband->draw =
		sideband->tid == state->leaving_tid ? state->draw : (struct op_wait_draw){ 0 };
	if (sideband->draw.odds)
		sideband->draw.lead_ns = (uint32_t)(sideband->time - state->drawn_at);
	if (sideband->tid && !op_merge_queue_add_sideband(sink->merge_queue, sideband))
		return false;
	state->leaving_tid = 0;
	return true;
}

static bool enqueue_lost(struct op_live *live, struct op_sink *sink, const struct op_record *record)
{
	struct op_live_cpu *state = &live->cpus[record->cpu];
	const bool ring_was_full = record->kind == OP_RECORD_LOST;
	const uint64_t refused =
		live->bpf && ring_was_full ? op_bpf_sampler_refused(live->bpf, record->cpu) : 0;
	const uint64_t not_samples = MIN(record->lost, refused - MIN(refused, state->refused_told));
	const uint64_t lost = record->lost - not_samples;

	if (lost && !op_sink_add_loss(sink, record->cpu, record->time, lost))
		return false;
	op_live_lose_track_of_groups(live, record->cpu);
	op_paths_forget(live->paths, record->cpu);
	if (live->bpf)
		op_live_forget_bpf_records(live);
	state->leaving_tid = 0;
	state->refused_told += not_samples;
	state->taken += lost;
	state->lost_told += ring_was_full ? lost : 0;
	return true;
}

/* A busy bystander's paths would crowd the targets' samples out of the ring. */
static void take_path(struct op_live *live, const struct op_record *record)
{
	const struct op_sample first = { .pid = record->sample.pid,
		                         .time = op_paths_sent_since(live->paths, record) };

	if (is_untracked(live, &first))
		op_paths_mute(live->paths, record);
	op_paths_take(live->paths, record);
}

/* Any record but an evsel's sample. Returns false if there is no room for it yet. */
static NOINLINE bool enqueue_other(struct op_live *live, struct op_sink *sink,
                                   const struct op_channel *channel, struct op_record *record)
{
	if (channel->role == OP_ROLE_SIDEBAND)
		return enqueue_sideband(live, sink, record);
	switch (record->kind) {
	case OP_RECORD_SAMPLE:
		if (channel->role == OP_ROLE_GROUP_READER)
			op_live_read_group(live, channel, record,
			                   !is_untracked(live, &record->sample));
		else if (channel->role == OP_ROLE_PATHS)
			take_path(live, record);
		else if (channel->role == OP_ROLE_TASK_EVENTS)
			return !op_task_events_parse(live->task_events, record) ||
			       enqueue_sideband(live, sink, record);
		else
			return enqueue_wakeup(live, sink, record);
		break;
	case OP_RECORD_SIDEBAND:
		return (channel->role == OP_ROLE_SWITCHES ? enqueue_switch
		                                          : enqueue_sideband)(live, sink, record);
	case OP_RECORD_LOST:
	case OP_RECORD_LOST_SAMPLES:
		return enqueue_lost(live, sink, record);
	case OP_RECORD_THROTTLE:
	case OP_RECORD_UNTHROTTLE:
		if (channel->evsel)
			note_throttling(live, channel->evsel->counter, record);
		break;
	case OP_RECORD_OTHER:
		break;
	}
	return true;
}

/*
 * Another CPU wrote the records, so every line is a miss. Of one with a copied stack, the unwinder
 * mostly needs the start, and the parser the last fields.
 */
static inline void prefetch_after(const struct op_ring *ring, size_t size)
{
	const bool large = size > PREFETCH_BYTES;
	const uint64_t from = ring->tail + (large ? size : PREFETCH_BYTES);

	for (size_t at = 0; at < MIN(size, PREFETCH_BYTES); at += LINE_BYTES)
		__builtin_prefetch(ring->data + ((from + at) & (ring->size - 1)));
	if (large)
		__builtin_prefetch(ring->data + ((from + size - 1) & (ring->size - 1)));
}

/* Samples that cannot be merged yet are not worth copying, while their ring has room to spare. */
static bool can_stay(const struct op_ring *ring, const struct op_record *record, uint64_t horizon)
{
	return record->time > horizon && ring->head - ring->tail < ring->size / 8;
}

/* Whether a record that has been used lies between a sample and its BPF records. */
static bool is_parted(const struct op_live *live, const struct op_channel *channel,
                      uint64_t used_to)
{
	return channel->has_bpf && channel->hook != OP_BPF_AT_TRACEPOINT &&
	       live->pairing[channel->hook].pending &&
	       live->pairing[channel->hook].position < used_to;
}

static bool is_sample(struct op_cursor record)
{
	return op_cursor_u32(&record) == PERF_RECORD_SAMPLE;
}

/* An event and its twin both sample for a moment. */
static bool is_duplicate(const struct op_live *live, const struct op_channel *channel,
                         uint64_t time)
{
	return live->twins_since && !op_channel_is_paced(channel) &&
	       (time < live->twins_since ? channel->original != NULL : channel->replaced);
}

/*
 * `layout` is a channel of this ring, which has been begun. Returns false if the ring holds
 * something that we cannot read.
 */
static bool drain_ring(struct op_live *live, struct op_sink *sink, uint32_t cpu,
                       const struct op_channel *layout, struct op_fast_path fast_path,
                       struct op_progress *progress)
{
	struct op_ring *ring =
		layout->writes ? &live->cpus[cpu].samples : &live->cpus[cpu].sideband;
	struct op_record record;
	struct op_cursor bytes;
	const bool has_bpf = layout->writes && live->bpf;
	uint64_t used_to = ring->tail;

	for (; (bytes = op_ring_peek(ring, live->scratch)).left; ring->tail += bytes.left) {
		const struct op_channel *channel = layout;
		const uint64_t taken = live->cpus[cpu].taken;
		bool queued;

		prefetch_after(ring, bytes.left);
		const bool is_bpf = has_bpf && op_bpf_is_record(bytes, live->has_ids);

		if (is_bpf &&
		    op_bpf_record_in(bytes, live->has_ids)->kind == OP_BPF_RECORD_SCHEDULING) {
			op_fast_path_close(&fast_path, sink);
			if (!op_live_take_scheduling(live, sink->merge_queue, cpu, bytes, progress))
				break;
			used_to = ring->tail + bytes.left;
			continue;
		}
		if (is_bpf) {
			if ((bytes.failed = !op_live_take_bpf_record(live, cpu, bytes, &used_to)))
				break;
			continue;
		}
		if (layout->writes && live->has_ids)
			channel = op_map_get(&live->channel_by_id,
			                     op_record_id(&layout->attr, bytes));
		else if (!layout->writes && is_sample(bytes))
			channel = live->task_events_channel;
		if (!channel || !op_record_parse(&channel->attr, bytes, cpu, &record)) {
			bytes.failed = true;
			break;
		}
		if (record.kind != OP_RECORD_SAMPLE || !channel->evsel) {
			op_fast_path_close(&fast_path, sink);
			queued = enqueue_other(live, sink, channel, &record);
		} else if ((can_stay(ring, &record, progress->horizon) &&
		            !is_parted(live, channel, used_to)) ||
		           (channel->has_bpf && !op_live_join_bpf(live, channel, bytes.left,
		                                                  &record, progress->horizon))) {
			break;
		} else if (is_duplicate(live, channel, record.time)) {
			queued = true;
		} else {
			if (live->readers)
				op_live_join_reader(live, channel, &record);
			queued = channel->evsel->reads || channel->evsel->format.count
			                 ? enqueue_with_extras(live, sink, &fast_path, channel,
			                                       &record)
			                 : enqueue_sample(live, sink, &fast_path, channel->evsel,
			                                  &record);
		}
		if (!queued) {
			/* What is left stays in the ring, where the kernel counts any loss. */
			progress->horizon = MIN(progress->horizon, record.time);
			progress->more = true;
			break;
		}
		if (fast_path.end && record.kind == OP_RECORD_SAMPLE &&
		    live->cpus[cpu].taken != taken &&
		    op_sample_may_repeat(live, channel, &record.sample))
			op_live_take_repeats(live, sink, channel, &fast_path, &record.sample,
			                     bytes);
		used_to = ring->tail + bytes.left;
		if (record.kind != OP_RECORD_SAMPLE)
			continue;
		live->cpus[cpu].hits_read += channel->samples_each_hit;
		if (channel->has_bpf && !is_duplicate(live, channel, record.time))
			live->pairing[channel->hook].pending = false;
	}
	if (has_bpf)
		op_live_leave_bpf_records(live, ring, used_to, progress->horizon);
	op_fast_path_close(&fast_path, sink);
	/* The merge queue borrows stacks, so their ring is released after the merge. */
	if (!layout->writes || !live->plan.regs_mask)
		op_ring_end(ring);
	return !bytes.failed;
}

static bool drain_sideband(struct op_live *live, struct op_sink *sink, struct op_progress *progress)
{
	bool readable = true;

	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++)
		if (op_ring_begin(&live->cpus[cpu].sideband))
			readable &= drain_ring(live, sink, cpu, &live->channels[0],
			                       (struct op_fast_path){ 0 }, progress);
	return readable;
}

static bool drain_samples(struct op_live *live, struct op_sink *sink, struct op_progress *progress)
{
	uint32_t waiting = 0;
	bool readable = true;

	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++)
		waiting += op_ring_begin(&live->cpus[cpu].samples);
	for (uint32_t cpu = 0; waiting; cpu++)
		if (op_ring_has_more(&live->cpus[cpu].samples))
			readable &= drain_ring(
				live, sink, cpu, live->writer,
				op_fast_path_open(sink, progress->horizon, !--waiting), progress);
	return readable;
}

/* These losses have no time of their own, and take that of the CPU's latest entry. */
static bool enqueue_dropped_up_to(struct op_live *live, struct op_sink *sink, uint32_t cpu,
                                  uint64_t dropped)
{
	uint64_t *told = &live->cpus[cpu].dropped_told;

	if (dropped <= *told)
		return true;
	if (!op_sink_add_loss(sink, cpu, 0, dropped - *told))
		return false;
	live->info.lost_in_bpf += dropped - *told;
	*told = dropped;
	return true;
}

static void enqueue_dropped(struct op_live *live, struct op_sink *sink,
                            struct op_progress *progress)
{
	bool many = false;

	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++) {
		const uint64_t dropped = op_bpf_sampler_dropped(live->bpf, cpu);

		if (dropped <= live->cpus[cpu].dropped_told)
			continue;
		progress->more |= !enqueue_dropped_up_to(live, sink, cpu, dropped);
		many |= op_bpf_sampler_drops_many(live->bpf, cpu);
	}
	if (many)
		op_live_give_up_bpf(live);
}

static bool read_losses(struct op_live *live, struct op_live_event *event, void *argument UNUSED)
{
	if (event->channel->writes)
		op_live_note_lost(live, event, op_live_count_of(live, event));
	else if (event->channel->role == OP_ROLE_SIDEBAND ||
	         event->channel->role == OP_ROLE_TASK_EVENTS)
		live->sideband_dropped += op_live_count_of(live, event).lost;
	return true;
}

/*
 * A LOST record is written only before the next record, and BPF sees a drop only at its event's
 * next overflow. So the last of each are only in counts.
 */
static bool enqueue_last_losses(struct op_live *live, struct op_sink *sink)
{
	const uint64_t now = op_now();

	if (!live->losses_read)
		op_live_visit(live, 0, read_losses, NULL);
	live->losses_read = true;
	if (!op_live_find_hidden_losses(live))
		return false;
	live->info.lost_sideband = MAX(live->info.lost_sideband, live->sideband_dropped);
	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++) {
		struct op_live_cpu *state = &live->cpus[cpu];
		/* Not every event can tell which of the ring's losses are its own. */
		const uint64_t explained =
			state->hits_read + MAX(state->lost_closed, state->lost_told);

		if (!enqueue_dropped_up_to(live, sink, cpu,
		                           state->hits_counted -
		                                   MIN(explained, state->hits_counted)))
			return false;
		if (state->lost_closed <= state->lost_told)
			continue;
		if (!op_sink_add_loss(sink, cpu, now, state->lost_closed - state->lost_told))
			return false;
		state->lost_told = state->lost_closed;
	}
	return true;
}

int op_live_drain_rings(struct op_live *live, struct op_sink *sink, struct op_progress *progress,
                        struct op_error *err)
{
	*progress = (struct op_progress){ .horizon = live->stopped ? UINT64_MAX
		                                                   : op_now() - IN_FLIGHT_NS };
	if (live->scheduler)
		op_live_poll_ledgers(live, MIN(progress->horizon, sink->until));
	bool readable = drain_sideband(live, sink, progress);

	op_live_follow_set_id(live, sink);
	if (live->scheduler)
		op_live_queue_polled(live, sink->merge_queue, progress);
	live->targets_known_to = progress->horizon;
	readable &= drain_samples(live, sink, progress);
	if (!readable)
		return op_fail(err, EPROTO, "the kernel wrote a record that we cannot read");
	if (live->bpf)
		enqueue_dropped(live, sink, progress);
	if (live->stopped && !progress->more) {
		progress->ended = enqueue_last_losses(live, sink);
		progress->more = !progress->ended;
	}
	return 0;
}
