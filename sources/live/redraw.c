/*
 * Draws the periods of the CPUs' timers again during a run. A sample delays its program by an
 * amount that depends on where it lands, so a timer pulls a loop whose period is anywhere near a
 * fraction of its own into step. Only many draws average that out.
 *
 * A timer that is restarted takes no sample for a whole period. So this happens at random times,
 * and never because a record has come: what follows an exec, say, would be missed too often.
 */
#include <sys/ioctl.h>

#include "sources/live/internal.h"

/* Each ioctl waits for its CPU, and the rings must be read meanwhile. */
#define SLICE_CPUS 16

static bool is_cpus_timer(const struct op_live *live, const struct op_channel *channel)
{
	return channel->scope != OP_SCOPE_TASK && channel->writes && channel->evsel &&
	       live->dithers[channel->evsel->counter].event_count == OP_DITHER_EVENTS;
}

void op_live_plan_redraws(struct op_live *live)
{
	for (size_t i = 0; i < live->channel_count; i++) {
		if (!is_cpus_timer(live, &live->channels[i]))
			continue;
		const uint32_t counter = live->channels[i].evsel->counter;

		live->redraws[counter].due =
			op_now() + op_dither_next_pause(&live->dithers[counter]);
	}
}

/* A cgroup's timers run only while it does, so their samples are the measure of a draw's age. */
static bool is_worn(const struct op_live *live, uint32_t counter, uint32_t cpu)
{
	return live->cpus[cpu].since_redraw[counter] >=
	       op_dither_draw_samples(&live->dithers[counter]) / 2;
}

/* Returns the CPU after the last that it has seen to. */
static uint32_t redraw_slice(struct op_live *live, uint32_t counter, uint32_t first)
{
	struct op_dither *dither = &live->dithers[counter];
	uint32_t end = first;
	uint32_t worn = 0;

	while (end < live->cpu_end && worn < SLICE_CPUS)
		worn += is_worn(live, counter, end++);
	if (!worn)
		return end;
	op_dither_redraw(dither);
	for (size_t i = 0; i < live->events.count; i++) {
		const struct op_live_event *event = &live->events.items[i];
		const struct op_channel *channel = event->channel;

		if (is_cpus_timer(live, channel) && channel->evsel->counter == counter &&
		    event->cpu >= first && event->cpu < end && is_worn(live, counter, event->cpu))
			ioctl(event->fd, PERF_EVENT_IOC_PERIOD,
			      &dither->settings[channel->extra_timer]);
	}
	for (uint32_t cpu = first; cpu < end; cpu++)
		if (is_worn(live, counter, cpu))
			live->cpus[cpu].since_redraw[counter] = 0;
	return end;
}

void op_live_redraw_timers(struct op_live *live, struct op_progress *progress)
{
	for (uint32_t counter = 0; counter < OP_COUNTERS && !live->stopped; counter++) {
		struct op_redraw *redraw = &live->redraws[counter];

		if (!redraw->due)
			continue;
		if (op_now() >= redraw->due) {
			redraw->next_cpu =
				redraw_slice(live, counter, redraw->next_cpu) % live->cpu_end;
			if (!redraw->next_cpu)
				redraw->due =
					op_now() + op_dither_next_pause(&live->dithers[counter]);
		}
		progress->due = MIN(progress->due ?: UINT64_MAX, redraw->due);
	}
}
