/*
 * Enlarges the kernel's copy of the stack during a run. An event's attributes are fixed, so another
 * takes its place. Events on tasks cannot be opened again, since their inherited copies would be
 * lost: each has a dormant twin from the start.
 */
#include <sys/ioctl.h>

#include "base/frame.h"
#include "sources/live/internal.h"

/* A ring must still hold this many samples. */
#define MIN_RING_SAMPLES 16

static bool can_grow(const struct op_live *live, const struct op_channel *channel)
{
	/* A target that has yet to exec would have both twins enabled. */
	return live->plan.adapts_copy && channel->attr.sample_stack_user &&
	       !channel->pmu_attr->has_leader && !channel->group.leader &&
	       channel->evsel->class != OP_EVENT_IBS && !channel->evsel->sole_counter &&
	       channel->evsel->class != OP_EVENT_BREAKPOINT &&
	       !(live->plan.start_on_exec && live->plan.pid_count > 1);
}

void op_live_add_twins(struct op_live *live)
{
	const size_t count = live->channel_count;

	for (size_t i = 0; i < count && live->channel_count < OP_MAX_CHANNELS - 3; i++) {
		struct op_channel *channel = &live->channels[i];
		const bool paced = op_channel_is_paced(channel);

		if (!can_grow(live, channel) || (paced && channel->scope != OP_SCOPE_TASK))
			continue;
		struct op_channel *twin = &live->channels[live->channel_count++];

		*twin = *channel;
		twin->original = channel;
		twin->dormant = true;
		/* Other events overlap for a moment, so that none is missed, and need their ids. */
		twin->extra_timer = paced;
		twin->counts &= paced;
	}
}

static uint32_t grown_bytes(const struct op_live *live)
{
	return (uint32_t)MAX(MIN(live->info.ring_bytes / MIN_RING_SAMPLES, OP_MAX_STACK_BYTES),
	                     live->plan.stack_bytes);
}

void op_live_size_twins(struct op_live *live)
{
	for (size_t i = 0; i < live->channel_count; i++)
		if (live->channels[i].original)
			live->channels[i].attr.sample_stack_user = grown_bytes(live);
}

int op_live_reopen(struct op_live *live, struct op_channel *channel)
{
	const size_t old_count = live->events.count;
	int result = op_live_open_on_cpus(live, channel);
	size_t kept = 0;

	if (result < 0)
		return result;
	for (size_t i = 0, fresh = old_count; i < live->events.count; i++) {
		struct op_live_event event = live->events.items[i];

		if (i >= old_count || event.channel != channel) {
			live->events.items[kept++] = event;
			continue;
		}
		op_pmu_stop(live->pmu, event.fd);
		if (live->started && !live->stopped && fresh < live->events.count)
			op_pmu_start(live->pmu, live->events.items[fresh++].fd);
		op_live_retire_event(live, &event);
	}
	live->events.count = kept;
	live->liveness_event_count = 0;
	return 0;
}

static bool silence(struct op_live *live UNUSED, struct op_live_event *event, void *argument UNUSED)
{
	if (event->channel->replaced && !op_channel_is_paced(event->channel))
		ioctl(event->fd, PERF_EVENT_IOC_SET_OUTPUT, -1);
	return true;
}

static bool wake_twin(struct op_live *live, struct op_channel *twin)
{
	twin->dormant = false;
	if (twin->scope != OP_SCOPE_TASK && op_live_open_on_cpus(live, twin) < 0) {
		twin->dormant = true;
		return false;
	}
	twin->original->replaced = true;
	return true;
}

bool op_live_grow_copy(struct op_live *live)
{
	bool woken = false;

	if (!live->plan.adapts_copy || live->stopped || live->copy_bytes >= grown_bytes(live))
		return false;
	live->copy_bytes = grown_bytes(live);
	if (live->bpf)
		op_bpf_sampler_set_guess(live->bpf, live->copy_bytes);
	for (size_t i = 0; i < live->channel_count; i++) {
		struct op_channel *channel = &live->channels[i];

		if (channel->original) {
			woken |= wake_twin(live, channel);
		} else if (can_grow(live, channel) && op_channel_is_paced(channel) &&
		           channel->scope != OP_SCOPE_TASK) {
			channel->attr.sample_stack_user = live->copy_bytes;
			op_live_reopen(live, channel);
		}
	}
	live->info.grown_copy_bytes = live->copy_bytes;
	if (!woken)
		return false;
	/* Twice, as at the start: a thread inside clone() can miss the first time. */
	for (int round = 0; round < 2; round++)
		if (op_live_start_events(live, 0, NULL) < 0)
			live->info.caveats |= OP_CAVEAT_REOPEN_FAILED;
	live->twins_since = op_now();
	live->info.lost_is_bound = true;
	op_live_visit(live, 0, silence, NULL);
	return true;
}
