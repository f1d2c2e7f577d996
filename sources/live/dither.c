#include "sources/live/dither.h"

#include <fcntl.h>
#include <sys/random.h>

#include "base/file.h"

/* The slower of two timers has this share of the rate. */
#define MIN_SHARE 0.34
#define MAX_SHARE 0.49
/* An event that is thinned runs this much too fast. */
#define MIN_SPEEDUP 1.03
#define MAX_SPEEDUP 1.2
/* The kernel's timer goes no faster. */
#define MAX_CLOCK_RATE 100000

/*
 * A period is in step with another if one of its first MULTIPLES multiples comes within MIN_DRIFT
 * of a multiple of the other. Otherwise any pattern of samples drifts through a cycle in 250 of
 * them.
 */
#define MULTIPLES 64
#define MIN_DRIFT 0.004
#define MAX_DRAWS 100

/* A draw of two timers lasts for this many samples, and for this long, at least. */
#define DRAW_SAMPLES 128
#define MIN_DRAW_NS (64 * NS_PER_MS)

/* Each overdue drop makes the next likelier by this much, to keep their count near its mean. */
#define CATCH_UP_GAIN 0.25

/* Returns a number from 0 to below 1: the high bits of a linear congruential generator. */
static double next_random(uint64_t *state)
{
	*state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (double)(*state >> 11) / (double)(UINT64_C(1) << 53);
}

static double random_between(uint64_t *state, double min, double max)
{
	return min + (max - min) * next_random(state);
}

static bool is_in_step(double period, double other)
{
	for (int multiple = 1; multiple <= MULTIPLES; multiple++) {
		const double cycles = multiple * period / other;
		const double phase = cycles - (double)(uint64_t)cycles;

		if (phase < MIN_DRIFT || phase > 1 - MIN_DRIFT)
			return true;
	}
	return false;
}

/*
 * Chance alone rarely meets a program's period. It is not relied on for the likeliest ones: the
 * multiples and fractions of the mean period, and of a millisecond.
 */
static bool has_likely_period(const struct op_dither *dither, uint64_t rate)
{
	for (uint32_t i = 0; i < dither->event_count; i++) {
		const double setting = (double)dither->settings[i];
		const double period = dither->mean_period ? setting : NS_PER_SEC / setting;

		if (is_in_step(period, NS_PER_SEC / (double)rate) || is_in_step(period, NS_PER_MS))
			return true;
	}
	return false;
}

static void draw_two_timers(struct op_dither *dither)
{
	const double share = random_between(&dither->random, MIN_SHARE, MAX_SHARE);

	dither->event_count = 2;
	dither->settings[0] = (uint64_t)((double)dither->mean_period / (1 - share));
	dither->settings[1] = (uint64_t)((double)dither->mean_period / share);
}

static void draw_faster_event(struct op_dither *dither, uint64_t rate)
{
	const double speedup = random_between(&dither->random, MIN_SPEEDUP, MAX_SPEEDUP);

	dither->event_count = 1;
	if (dither->mean_period) {
		dither->settings[0] = (uint64_t)((double)dither->mean_period / speedup);
		dither->surplus = 1 - (double)dither->settings[0] / (double)dither->mean_period;
	} else {
		dither->settings[0] = MAX((uint64_t)((double)rate * speedup), rate + 1);
		dither->surplus = 1 - (double)rate / (double)dither->settings[0];
	}
}

struct op_dither op_dither_draw(const struct op_evsel *evsel, bool per_task, uint64_t max_rate,
                                uint64_t seed)
{
	const uint64_t rate = evsel->count.value;
	const bool clock = evsel->class == OP_EVENT_CLOCK;
	const bool can_speed_up = (double)rate * MAX_SPEEDUP + 1 <=
	                          (double)(clock ? MIN(max_rate, MAX_CLOCK_RATE) : max_rate);
	struct op_dither dither = { .random = seed };

	/* Other events are not paced by time, and the kernel changes their period as they come. */
	if (evsel->count.kind != OP_COUNT_RATE ||
	    !(clock || (evsel->class == OP_EVENT_HARDWARE && can_speed_up)))
		return dither;
	dither.mean_period = clock ? NS_PER_SEC / rate : 0;
	for (int draw = 0; draw < MAX_DRAWS; draw++) {
		if (clock && !(per_task && can_speed_up))
			draw_two_timers(&dither);
		else
			draw_faster_event(&dither, rate);
		if (!has_likely_period(&dither, rate))
			break;
	}
	return dither;
}

struct op_dither op_dither_new(const struct op_evsel *evsel, bool per_task)
{
	int64_t max_rate = INT32_MAX;
	uint64_t seed;

	op_read_number(AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate", &max_rate);
	if (getrandom(&seed, sizeof(seed), GRND_NONBLOCK) != sizeof(seed))
		seed = op_now();
	return op_dither_draw(evsel, per_task, (uint64_t)max_rate, seed);
}

uint64_t op_dither_draw_samples(const struct op_dither *dither)
{
	return MAX(DRAW_SAMPLES, MIN_DRAW_NS / dither->mean_period);
}

uint64_t op_dither_next_pause(struct op_dither *dither)
{
	return (uint64_t)((double)(op_dither_draw_samples(dither) * dither->mean_period) *
	                  random_between(&dither->random, 0.75, 1.25));
}

void op_dither_redraw(struct op_dither *dither)
{
	for (int draw = 0; draw < MAX_DRAWS; draw++) {
		draw_two_timers(dither);
		if (!has_likely_period(dither, NS_PER_SEC / dither->mean_period))
			break;
	}
}

/* Each timer loses the part of its period that has passed, so the two lose a sample on average. */
uint64_t op_dither_restart_period(const struct op_dither *dither, uint32_t index, uint64_t expiries)
{
	return dither->settings[index] - dither->settings[index] / (expiries + 1);
}

void op_dither_set_attr(const struct op_dither *dither, uint32_t index,
                        struct perf_event_attr *attr)
{
	if (dither->mean_period) {
		attr->freq = 0;
		attr->sample_period = dither->settings[index];
		attr->sample_type &= ~(uint64_t)PERF_SAMPLE_PERIOD;
	} else if (dither->event_count) {
		attr->sample_freq = dither->settings[index];
	}
}

/* To drop every nth sample would bring the mean period back, and the lock with it. */
bool op_dither_thin(struct op_dither *dither, struct op_sample *sample)
{
	if (sample->period < OP_DITHER_MIN_PERIOD)
		return true;
	const bool drop = next_random(&dither->random) <
	                  dither->surplus * (1 + dither->overdue * CATCH_UP_GAIN);

	dither->overdue += dither->surplus - drop;
	if (!dither->mean_period)
		sample->period = (uint64_t)((double)sample->period / (1 - dither->surplus) + 0.5);
	return !drop;
}
