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
	const uint64_t now = op_now();

	for (size_t i = 0; i < live->channel_count; i++) {
		if (!is_cpus_timer(live, &live->channels[i]))
			continue;
		const uint32_t counter = live->channels[i].evsel->counter;

		live->redraws[counter].applies = true;
		for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++)
			live->cpus[cpu].redrawn_at[counter] = now;
	}
}

/* Timers that take few samples of the targets are left alone for longer. */
static bool is_worn(const struct op_live *live, uint32_t counter, uint32_t cpu)
{
	return live->cpus[cpu].since_redraw[counter] >=
	       op_dither_draw_samples(&live->dithers[counter]) / 2;
}

static bool is_any_worn(const struct op_live *live, uint32_t counter)
{
	for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++)
		if (is_worn(live, counter, cpu))
			return true;
	return false;
}

static void restart(const struct op_live *live, const struct op_live_event *event, uint64_t now)
{
	const uint32_t counter = event->channel->evsel->counter;
	const struct op_dither *dither = &live->dithers[counter];
	const struct op_live_cpu *cpu = &live->cpus[event->cpu];
	/* A cgroup's timers run only while it does. */
	const uint64_t ticks = event->channel->scope == OP_SCOPE_CPU
	                               ? (now - cpu->redrawn_at[counter]) / dither->mean_period
	                               : 0;
	const uint64_t period = op_dither_restart_period(dither, event->channel->extra_timer,
	                                                 MAX(ticks, cpu->since_redraw[counter]));

	ioctl(event->fd, PERF_EVENT_IOC_PERIOD, &period);
}

static void redraw_slice(struct op_live *live, uint32_t counter, uint64_t now)
{
	struct op_redraw *redraw = &live->redraws[counter];
	const uint32_t first = redraw->next_cpu;
	uint32_t end = first;
	uint32_t worn = 0;

	while (end < live->cpu_end && worn < SLICE_CPUS)
		worn += is_worn(live, counter, end++);
	redraw->next_cpu = end < live->cpu_end ? end : 0;
	if (!worn)
		return;
	redraw->found_worn = true;
	op_dither_redraw(&live->dithers[counter]);
	for (size_t i = 0; i < live->events.count; i++) {
		const struct op_live_event *event = &live->events.items[i];

		if (is_cpus_timer(live, event->channel) &&
		    event->channel->evsel->counter == counter && event->cpu >= first &&
		    event->cpu < end && is_worn(live, counter, event->cpu))
			restart(live, event, now);
	}
	for (uint32_t cpu = first; cpu < end; cpu++) {
		if (!is_worn(live, counter, cpu))
			continue;
		live->cpus[cpu].since_redraw[counter] = 0;
		live->cpus[cpu].redrawn_at[counter] = now;
	}
}

/* One round follows another only while there are samples, so that an idle run does not wake. */
static void advance(struct op_live *live, uint32_t counter)
{
	struct op_redraw *redraw = &live->redraws[counter];
	const uint64_t now = op_now();

	if (now < redraw->due)
		return;
	if (redraw->due)
		redraw_slice(live, counter, now);
	if (redraw->next_cpu)
		return;
	redraw->due = redraw->found_worn || is_any_worn(live, counter)
	                      ? now + op_dither_next_pause(&live->dithers[counter])
	                      : 0;
	redraw->found_worn = false;
}

void op_live_redraw_timers(struct op_live *live, struct op_progress *progress)
{
	for (uint32_t counter = 0; counter < OP_COUNTERS && !live->stopped; counter++) {
		const struct op_redraw *redraw = &live->redraws[counter];

		if (redraw->applies)
			advance(live, counter);
		if (redraw->due)
			progress->due = MIN(progress->due ?: UINT64_MAX, redraw->due);
	}
}
