/* Moves records from the kernel's rings into staging. */
#include "sources/live/internal.h"
#include "sources/perf_record.h"

/* A record is stamped before it is written; by this much later, it has been. */
#define IN_FLIGHT_NS (5 * NS_PER_MS)
#define PREFETCH_BYTES KIB
#define LINE_BYTES 64

static bool stage_loss(struct op_sink *sink, uint32_t cpu, uint64_t time, uint64_t count)
{
	if (!op_staging_add_loss(sink->staging, cpu, time, count))
		return false;
	sink->received[cpu] += count;
	return true;
}

static bool stage_wakeup(const struct op_live *live, struct op_sink *sink, struct op_record *record)
{
	struct op_change change = { record->time, OP_CHANGE_WOKEN, record->cpu, .name = "" };

	op_cursor_take(&record->raw, live->plan.woken_offset);
	change.tid = op_cursor_u32(&record->raw);
	return op_staging_add_change(sink->staging, &change);
}

/* Whole CPUs bring everyone's samples, which would crowd out those that wait for an index. */
static bool is_strangers(const struct op_live *live, const struct op_sample *sample)
{
	return live->plan.pid_count && sample->time <= live->targets_known_to &&
	       !live->info.lost_changes &&
	       !(live->maybe_targets[sample->pid % OP_TARGET_BITS / 64] >> sample->pid % 64 & 1);
}

static inline bool stage_sample(struct op_live *live, struct op_sink *sink,
                                struct op_shortcut *shortcut, const struct op_program *program,
                                struct op_record *record)
{
	struct op_sample *sample = &record->sample;

	sample->slot = (uint8_t)program->slot;
	if (is_strangers(live, sample) || !op_dither_keeps(&live->dithers[program->slot], sample) ||
	    !op_pmu_handle_sample(live->pmu, program, record->raw, sample))
		return true;
	if (!op_shortcut_take(shortcut, sink, sample)) {
		/* A record that wraps round its ring has been put together in the scratch space. */
		const bool in_ring = (uintptr_t)sample->capture.stack - (uintptr_t)live->scratch >=
		                     OP_RECORD_MAX;

		if (!(in_ring ? op_staging_lend_sample : op_staging_add_sample)(sink->staging,
		                                                                sample))
			return false;
	}
	sink->received[record->cpu]++;
	live->cpus[record->cpu].taken++;
	return true;
}

static void note_throttling(struct op_live *live, uint32_t slot, const struct op_record *record)
{
	uint64_t *since = &live->cpus[record->cpu].throttled_at[slot];

	if (record->kind == OP_RECORD_THROTTLE)
		live->closed[slot].throttled++;
	else if (*since && record->time > *since)
		live->closed[slot].throttled_ns += record->time - *since;
	*since = record->kind == OP_RECORD_THROTTLE ? record->time : 0;
}

static bool stage_change(struct op_live *live, struct op_sink *sink, struct op_record *record)
{
	if (record->kind == OP_RECORD_LOST)
		record->change =
			(struct op_change){ record->time, OP_CHANGE_LOST, record->cpu, .name = "" };
	else if (record->kind != OP_RECORD_CHANGE)
		return true;
	if (live->follows_members) {
		op_live_note_member(live, &record->change);
		if (!live->writer)
			return true;
	}
	if (!op_staging_add_change(sink->staging, &record->change))
		return false;
	if (record->kind == OP_RECORD_LOST)
		live->info.lost_changes += record->lost;
	else if (record->change.kind == OP_CHANGE_FORK)
		op_live_note_target(live, record->change.pid);
	if (sink->notice && !op_change_is_scheduling(&record->change))
		sink->notice(sink, &record->change);
	return true;
}

/* Any record but a program's sample. False if there is no room for it yet. */
static NOINLINE bool stage_other(struct op_live *live, struct op_sink *sink,
                                 const struct op_channel *channel, struct op_record *record)
{
	if (channel->role == OP_ROLE_CHANGES)
		return stage_change(live, sink, record);
	switch (record->kind) {
	case OP_RECORD_SAMPLE:
		return stage_wakeup(live, sink, record);
	case OP_RECORD_CHANGE:
		return stage_change(live, sink, record);
	case OP_RECORD_LOST:
	case OP_RECORD_LOST_SAMPLES:
		if (!stage_loss(sink, record->cpu, record->time, record->lost))
			return false;
		live->cpus[record->cpu].taken += record->lost;
		if (record->kind == OP_RECORD_LOST)
			live->cpus[record->cpu].lost_told += record->lost;
		break;
	case OP_RECORD_THROTTLE:
	case OP_RECORD_UNTHROTTLE:
		if (channel->program)
			note_throttling(live, channel->program->slot, record);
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

/*
 * `layout` is a channel of this ring, which has been begun. False if the ring holds something that
 * we cannot read.
 */
static bool drain_ring(struct op_live *live, struct op_sink *sink, uint32_t cpu,
                       const struct op_channel *layout, struct op_shortcut shortcut,
                       struct op_progress *progress)
{
	struct op_ring *ring = layout->writes ? &live->cpus[cpu].samples : &live->cpus[cpu].changes;
	struct op_record record;
	struct op_cursor bytes;

	for (; (bytes = op_ring_peek(ring, live->scratch)).left; ring->tail += bytes.left) {
		const struct op_channel *channel = layout;
		bool staged;

		prefetch_after(ring, bytes.left);
		if (layout->writes && live->has_ids)
			channel = op_map_get(&live->channel_by_id,
			                     op_record_id(&layout->attr, bytes));
		if (!channel || !op_record_parse(&channel->attr, bytes, cpu, &record)) {
			bytes.failed = true;
			break;
		}
		if (record.kind != OP_RECORD_SAMPLE || !channel->program) {
			op_shortcut_close(&shortcut, sink);
			staged = stage_other(live, sink, channel, &record);
		} else if (can_stay(ring, &record, progress->horizon)) {
			break;
		} else {
			staged = stage_sample(live, sink, &shortcut, channel->program, &record);
		}
		if (!staged) {
			/* What is left stays in the ring, where the kernel counts any loss. */
			progress->horizon = MIN(progress->horizon, record.time);
			progress->more = true;
			break;
		}
	}
	op_shortcut_close(&shortcut, sink);
	/* Stacks are lent to staging, so their ring is released after the merge. */
	if (!layout->writes || !live->plan.regs_mask)
		op_ring_end(ring);
	return !bytes.failed;
}

static bool drain_changes(struct op_live *live, struct op_sink *sink, struct op_progress *progress)
{
	bool readable = true;

	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++)
		if (op_ring_begin(&live->cpus[cpu].changes))
			readable &= drain_ring(live, sink, cpu, &live->channels[0],
			                       (struct op_shortcut){ 0 }, progress);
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
				op_shortcut_open(sink, progress->horizon, !--waiting), progress);
	return readable;
}

static bool read_losses(struct op_live *live, struct op_live_event *event, void *argument UNUSED)
{
	if (event->channel->writes)
		live->cpus[event->cpu].lost_closed += op_live_count_of(live, event).lost;
	else if (event->channel->role == OP_ROLE_CHANGES)
		live->changes_dropped += op_live_count_of(live, event).lost;
	return true;
}

/* The kernel tells of a loss only before the next record, so the last one is in the counts alone.
 */
static bool stage_last_losses(struct op_live *live, struct op_sink *sink)
{
	const uint64_t now = op_now();

	if (!live->losses_read)
		op_live_visit(live, 0, read_losses, NULL);
	live->losses_read = true;
	live->info.lost_changes = MAX(live->info.lost_changes, live->changes_dropped);
	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++) {
		struct op_live_cpu *state = &live->cpus[cpu];

		if (state->lost_closed <= state->lost_told)
			continue;
		if (!stage_loss(sink, cpu, now, state->lost_closed - state->lost_told))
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
	bool readable = drain_changes(live, sink, progress);

	live->targets_known_to = progress->horizon;
	readable &= drain_samples(live, sink, progress);
	if (!readable)
		return op_fail(err, EPROTO, "the kernel wrote a record that we cannot read");
	if (live->stopped && !progress->more) {
		progress->ended = stage_last_losses(live, sink);
		progress->more = !progress->ended;
	}
	return 0;
}
