/*
 * The fastest events, such as page faults in a loop, hit one instruction again and again. A record
 * that differs from the one before only in its time is then not parsed.
 */
#pragma once

#include "sources/live/internal.h"

/* Whether a record with the same bytes, and none of BPF's before it, makes the same sample. */
static inline bool op_sample_may_repeat(const struct op_live *live,
                                        const struct op_channel *channel,
                                        const struct op_sample *sample)
{
	return !op_channel_is_paced(channel) && !sample->sections && !sample->capture.stack &&
	       !live->readers && !live->twins_since && !channel->evsel->reads &&
	       !(channel->has_bpf && channel->hook == OP_BPF_AT_TRACEPOINT);
}

static inline bool op_is_repeat(const uint64_t *last, const uint64_t *next, size_t count,
                                size_t time_at)
{
	for (size_t i = 0; i < count; i++)
		if (last[i] != next[i] && i != time_at)
			return false;
	return true;
}

/*
 * Follows a sample that the fast path has taken, whose `bytes` are at the ring's tail. Leaves the
 * tail at the last of its repeats.
 */
static inline void op_live_take_repeats(struct op_live *live, struct op_sink *sink,
                                        const struct op_channel *channel,
                                        struct op_fast_path *fast_path, struct op_sample *sample,
                                        struct op_cursor bytes)
{
	struct op_live_cpu *cpu = &live->cpus[sample->cpu];
	struct op_ring *ring = &cpu->samples;
	/* It follows the header, the event's id, the pc and the task. */
	const size_t time_at = 3 + live->has_ids;
	uint64_t count = 0;

	for (; ring->tail + 2 * bytes.left <= ring->head; ring->tail += bytes.left, count++) {
		const size_t at = (size_t)(ring->tail + bytes.left) & (ring->size - 1);
		const uint64_t *next = (const uint64_t *)(const void *)(ring->data + at);

		if (bytes.left > ring->size - at ||
		    !op_is_repeat((const uint64_t *)(const void *)bytes.at, next, bytes.left / 8,
		                  time_at) ||
		    next[time_at] >= fast_path->end)
			break;
		__builtin_prefetch(ring->data + ((at + KIB) & (ring->size - 1)));
		sample->time = next[time_at];
		if (!op_fast_path_take(fast_path, sink, sample))
			break;
	}
	sink->received[sample->cpu] += count;
	cpu->taken += count;
	cpu->hits_read += channel->samples_each_hit ? count : 0;
}
