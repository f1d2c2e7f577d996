/* Plays a recording into the merge queues, as fast as they are emptied. */
#include "sources/replay/recording.h"
#include "sources/replay/saved_names.h"
#include "sources/replay/unwound_chain.h"

enum {
	BATCH = 4096, /* records in one drain, so that the run's thread stays responsive */
	BATCH_STACK_BYTES = 256 << 10, /* of copied stacks, so that the queue stays in the cache */
};

struct player {
	struct op_source source;
	struct op_source_info info;
	const struct op_recording *recording;
	const struct op_pmu *pmu;
	uint32_t counters;
	size_t next;   /* in the recording's records */
	uint64_t time; /* of the last one played */
	bool sampled;  /* a sample with that time was staged by this drain */
	bool ended;
	size_t stack_bytes; /* staged by this drain */
	struct op_reading readings[OP_NUMBERED_COUNTERS];
	struct op_group_reads group_reads;
	struct op_window windows[OP_RECORDING_RUNS];
	uint64_t throttled_since[]; /* for each CPU and counter; 0 if it is not */
};

static struct player *player_of(struct op_source *source)
{
	return CONTAINER_OF(source, struct player, source);
}

static bool plays(const struct player *player, const struct op_recorded_event *event)
{
	return event->counter < OP_NUMBERED_COUNTERS && player->counters >> event->counter & 1;
}

/* Each of these gives false if the record must be offered again after the next merge. */

static bool play_sample(struct player *player, struct op_sink *sink,
                        const struct op_recorded_event *event, struct op_record *record)
{
	const struct op_recording *recording = player->recording;
	struct op_sample *sample = &record->sample;

	sample->time = record->time;
	sample->cpu = record->cpu;
	sample->counter = (uint8_t)event->counter;
	if (!recording->info.regs_mask || event->attr.sample_regs_user != recording->info.regs_mask)
		sample->capture = (struct op_capture){ .chain = sample->capture.chain,
			                               .chain_count = sample->capture.chain_count };
	if (!op_pmu_handle_sample(player->pmu, &recording->evsels[event->counter], record->raw,
	                          sample))
		return true;
	op_decode_unwound_chain(sample, &record->section_buffer);
	const struct op_evsel *evsel = &recording->evsels[event->counter];
	const uint32_t members = evsel->reads & player->counters & ~(1U << event->counter);
	struct op_group_state *group =
		members ? op_recording_read_group(recording, &player->group_reads, event, record)
			: NULL;

	if (group)
		op_group_attach(group, evsel->reads & player->counters, record);
	op_trace_add_section(sample->sections, &evsel->format, record->raw, NULL, NULL);
	if (!op_merge_queue_add_sample(sink->merge_queue, sample))
		return false;
	for (uint32_t i = 0; group && i < OP_NUMBERED_COUNTERS; i++)
		player->readings[i].value += members >> i & 1 ? group->pending[i] : 0;
	op_group_settle(group);
	sink->received[sample->cpu]++;
	player->readings[event->counter].value += sample->period;
	player->sampled = true;
	player->stack_bytes += sample->capture.stack_size;
	return true;
}

static bool play_sideband(struct player *player, struct op_sink *sink, struct op_record *record)
{
	struct op_sideband *sideband = &record->sideband;

	/* At equal times the merge puts changes first, and this one came after a sample. */
	if (player->sampled)
		return false;
	sideband->time = record->time;
	sideband->cpu = record->cpu;
	if ((sideband->kind == OP_MMAP || sideband->kind == OP_SIDEBAND_KERNEL_MAP) &&
	    !sideband->map.build_id.size)
		sideband->map.build_id =
			op_header_build_id(&player->recording->header, sideband->name);
	if (!op_merge_queue_add_sideband(sink->merge_queue, sideband))
		return false;
	if (sink->on_sideband)
		sink->on_sideband(sink, sideband);
	return true;
}

static void play_throttle(struct player *player, uint32_t counter, const struct op_record *record)
{
	uint64_t *since = &player->throttled_since[record->cpu * OP_NUMBERED_COUNTERS + counter];
	struct op_reading *reading = &player->readings[counter];

	if (record->kind == OP_RECORD_THROTTLE) {
		reading->throttled++;
		*since = record->time;
	} else if (*since) {
		reading->throttled_ns += record->time - *since;
		*since = 0;
	}
}

static bool play(struct player *player, struct op_sink *sink, const struct op_recorded_event *event,
                 struct op_record *record)
{
	switch (record->kind) {
	case OP_RECORD_SAMPLE:
		return !plays(player, event) || play_sample(player, sink, event, record);
	case OP_RECORD_SIDEBAND:
		return play_sideband(player, sink, record);
	case OP_RECORD_LOST:
		/* Events share a ring, so this may be of any of them. */
		return op_sink_add_loss(sink, record->cpu, record->time, record->lost);
	case OP_RECORD_LOST_SAMPLES:
		return !plays(player, event) ||
		       op_sink_add_loss(sink, record->cpu, record->time, record->lost);
	case OP_RECORD_THROTTLE:
	case OP_RECORD_UNTHROTTLE:
		if (plays(player, event))
			play_throttle(player, event->counter, record);
		return true;
	case OP_RECORD_OTHER:
		break;
	}
	return true;
}

/* Returns 1 if the next record was played, and 0 if it must wait. */
static int play_next(struct player *player, struct op_sink *sink, struct op_error *err)
{
	const struct op_recording *recording = player->recording;
	const struct op_recorded *entry = &recording->records.items[player->next];
	const struct op_recorded_event *event = &recording->header.events[entry->event];
	struct perf_event_header header;
	struct op_cursor bytes;
	struct op_record record;
	const int status =
		op_window_record(&player->windows[entry->run],
	                         entry->inflated ? recording->inflated.fd : recording->fd,
	                         entry->offset, &header, &bytes, err);

	if (status < 0)
		return status;
	/* All of it was checked once, but the file is not ours. */
	if (!op_recording_parse(event, bytes, &record) || record.cpu >= recording->info.cpus)
		return op_fail_changed(err);
	if (record.kind == OP_RECORD_SAMPLE)
		op_saved_names_apply(&recording->header.names, bytes, &record.sample,
		                     &record.section_buffer);
	record.time = entry->time;
	player->sampled &= entry->time == player->time;
	if (!play(player, sink, event, &record))
		return 0;
	player->time = entry->time;
	player->next++;
	return 1;
}

static int play_batch(struct player *player, struct op_sink *sink, struct op_error *err)
{
	const struct op_recording *recording = player->recording;

	player->sampled = false;
	player->stack_bytes = 0;
	for (uint32_t i = 0; i < BATCH && player->stack_bytes < BATCH_STACK_BYTES &&
	                     player->next < recording->records.count;
	     i++) {
		const int played = play_next(player, sink, err);

		if (played <= 0)
			return played;
	}
	if (player->next < recording->records.count)
		return 0;

	const int status = op_recording_check(recording, err);

	if (status == 0)
		player->ended = !recording->lost_at_end ||
		                op_sink_add_loss(sink, 0, player->time, recording->lost_at_end);
	return status;
}

static int player_start(struct op_source *source, struct op_error *err)
{
	return op_recording_check(player_of(source)->recording, err);
}

static int player_drain(struct op_source *source, struct op_sink *sink,
                        struct op_progress *progress, struct op_error *err)
{
	struct player *player = player_of(source);
	const int status = player->ended ? 0 : play_batch(player, sink, err);

	player->ended |= status < 0;
	*progress = (struct op_progress){
		.horizon = player->ended ? UINT64_MAX : player->time,
		.more = !player->ended,
		.ended = player->ended,
	};
	return status;
}

/* What was recorded has happened already, like what lies in a ring: all of it is still played. */
static void player_stop(struct op_source *source UNUSED)
{
}

static void player_read(struct op_source *source, struct op_reading readings[OP_COUNTERS])
{
	const struct player *player = player_of(source);
	const struct op_recording_info *info = &player->recording->info;
	const uint64_t played =
		MAX(MIN(player->time, info->last_time), info->first_time) - info->first_time;

	memset(readings, 0, OP_COUNTERS * sizeof(readings[0]));
	for (uint32_t counter = 0; counter < info->evsel_count; counter++) {
		if (!(player->counters >> counter & 1))
			continue;
		readings[counter] = player->readings[counter];
		readings[counter].enabled_ns = played;
		readings[counter].running_ns = played;
	}
}

static const struct op_source_info *player_info(struct op_source *source)
{
	return &player_of(source)->info;
}

static void player_free(struct op_source *source)
{
	op_group_reads_free(&player_of(source)->group_reads);
	free(player_of(source));
}

int op_replay_new(struct op_source **source, const struct op_recording *recording,
                  const struct op_pmu *pmu, uint32_t counters, struct op_error *err)
{
	static const struct op_source_ops ops = {
		.start = player_start,
		.drain = player_drain,
		.stop = player_stop,
		.read = player_read,
		.info = player_info,
		.free = player_free,
	};
	struct player *player =
		calloc(1, sizeof(*player) +
	                          sizeof(uint64_t) * OP_NUMBERED_COUNTERS * recording->info.cpus);

	if (!player)
		return op_fail_memory(err);
	player->source = (struct op_source){ .ops = &ops, .fd = -1, .flags = OP_SOURCE_CAN_PAUSE };
	player->info = (struct op_source_info){
		.cpus = recording->info.cpus,
		.first_time = recording->info.first_time,
		.last_time = recording->info.last_time,
		.always_has_stacks = recording->info.has_stacks,
	};
	player->recording = recording;
	player->pmu = pmu;
	player->counters = counters;
	*source = &player->source;
	return 0;
}
