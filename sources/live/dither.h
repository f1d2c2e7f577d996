/*
 * Keeps sampling at a rate out of step with the program. A timer with a fixed period meets a loop
 * of that period at the same point every time, so each run draws its periods at random, in one of
 * two ways that keep the mean rate.
 *
 * - A clock of a CPU or a cgroup is two timers, whose rates add up to the rate. They are drawn
 *   again and again (redraw.c).
 * - A task's clock, or a hardware event, runs a little fast, and the surplus samples are dropped at
 *   random. Two slower timers would miss more of the short tasks, and hardware counters are scarce.
 *   It is drawn once, since PERF_EVENT_IOC_PERIOD does not reach inherited events.
 */
#pragma once

#include "pmu/evsel.h"

enum {
	OP_DITHER_EVENTS = 2,
	/* A shorter period, in events, would lose too much to rounding when it is scaled. */
	OP_DITHER_MIN_PERIOD = 256,
};

struct op_dither {
	uint32_t event_count; /* 0: the event is opened with its own period */
	/* For each event: a clock's sample_period, or a hardware event's sample_freq. */
	uint64_t settings[OP_DITHER_EVENTS];
	uint64_t mean_period; /* of a clock: what each of its samples stands for; otherwise 0 */
	double surplus;       /* the share of the samples to drop */
	double overdue;       /* drops that are due, less those that were made */
	uint64_t random;
};

/* No event is made faster than `max_rate`. The result depends on the arguments alone. */
struct op_dither op_dither_draw(const struct op_evsel *evsel, bool per_task, uint64_t max_rate,
                                uint64_t seed);
/* The same, with the kernel's limit and a new seed. */
struct op_dither op_dither_new(const struct op_evsel *evsel, bool per_task);

/* For a clock of two timers: how many samples a draw is to last for, on average. */
uint64_t op_dither_draw_samples(const struct op_dither *dither);
/* The same in nanoseconds, at random. */
uint64_t op_dither_next_pause(struct op_dither *dither);
void op_dither_redraw(struct op_dither *dither);
/* A timer's period, if both are restarted each time that they have expired so often. */
uint64_t op_dither_restart_period(const struct op_dither *dither, uint32_t index,
                                  uint64_t expiries);

/* Sets the period or frequency of the event with this index. */
void op_dither_set_attr(const struct op_dither *dither, uint32_t index,
                        struct perf_event_attr *attr);

/* Returns false to drop the sample. Otherwise scales its period to make up for those dropped. */
bool op_dither_thin(struct op_dither *dither, struct op_sample *sample);

/* Sets a sample's period. Returns false if it is surplus. */
static inline bool op_dither_keeps(struct op_dither *dither, struct op_sample *sample)
{
	if (dither->mean_period) {
		sample->period = dither->mean_period;
		sample->flags |= OP_SAMPLE_PERIOD;
	}
	return dither->surplus <= 0 || op_dither_thin(dither, sample);
}
