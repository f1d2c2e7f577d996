/* How large the rings of samples should be, for the events that write to them. */
#include "sources/live/internal.h"

/* About what one of a channel's samples takes in the ring. */
static size_t sample_bytes(const struct op_live *live, const struct perf_event_attr *attr)
{
	const size_t fields = (size_t)__builtin_popcountll(attr->sample_type);
	const size_t registers = (size_t)__builtin_popcountll(attr->sample_regs_user);
	const size_t raw = attr->sample_type & PERF_SAMPLE_RAW ? 10 : 0;
	const size_t branches = attr->sample_type & PERF_SAMPLE_BRANCH_STACK ? 3 * 32 : 0;
	const size_t group = attr->read_format & PERF_FORMAT_GROUP ? 2 * OP_NUMBERED_COUNTERS : 0;

	return 8 * (1 + fields + registers + raw + branches + group +
	            MIN(attr->sample_max_stack, 32U)) +
	       (registers ? live->plan.stack_bytes : 0);
}

static size_t whole_pages(uint64_t bytes)
{
	size_t size = (size_t)getpagesize();

	while (size < bytes)
		size *= 2;
	return size;
}

size_t op_live_min_ring_bytes(const struct op_live *live)
{
	/* A ring that cannot hold the largest record would lose every one like it. */
	const size_t chain = live->plan.depth ? 8 * (OP_MAX_DEPTH + 16) : 0;

	return whole_pages(chain + (live->plan.regs_mask ? live->plan.stack_bytes + KIB : 0));
}

/*
 * A BPF program may add a JIT runtime's stack, or its innermost frame, to samples that have none.
 */
static size_t least_bytes(const struct op_live *live)
{
	if (!live->plan.walkers || live->plan.regs_mask || geteuid() != 0)
		return 64 * KIB;
	return live->plan.depth ? 2 * MIB : 256 * KIB;
}

/*
 * A copy of a fixed size is mostly several times the stack in use. Its ring must last while the
 * samples that have waited for a program's first index are unwound. A user may not lock so much.
 */
static size_t most_bytes(const struct op_live *live)
{
	if (!live->plan.regs_mask)
		return 2 * MIB;
	const bool is_large = !live->plan.adapts_copy && live->plan.stack_bytes > 4 * KIB;

	return is_large && geteuid() == 0 ? 8 * MIB : 4 * MIB;
}

size_t op_live_wanted_ring_bytes(const struct op_live *live, uint32_t cpu_count)
{
	/* The kernel zeroes and locks all of it, so large machines get less for each CPU. */
	const size_t max = MIN(most_bytes(live), MAX(256 * MIB / cpu_count, MIB));
	uint64_t per_second = 0;
	size_t largest = 0;

	for (size_t i = 0; i < live->channel_count; i++) {
		const struct op_channel *channel = &live->channels[i];
		const struct op_evsel *evsel = channel->evsel;
		uint64_t rate = 1000000; /* of events with no fixed rate */

		if (!channel->writes || channel->extra_timer || channel->original)
			continue;
		if (evsel && op_evsel_known_rate(evsel))
			rate = op_evsel_known_rate(evsel);
		/* A rate that the kernel must find by trial starts far too high. */
		if (evsel && evsel->class != OP_EVENT_CLOCK)
			rate = MAX(rate, 20000);
		largest = MAX(largest, sample_bytes(live, &channel->attr));
		per_second += rate * sample_bytes(live, &channel->attr);
	}
	if (live->plan.ring_samples)
		return whole_pages(live->plan.ring_samples * largest);
	return MIN(whole_pages(MAX(per_second, least_bytes(live))), whole_pages(max / 2 + 1));
}
