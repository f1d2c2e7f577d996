/* Plays the timers that are drawn against programs of many periods. */
#include "sources/live/dither.h"
#include "tests/unit/unit.h"

#define NO_LIMIT UINT32_MAX

enum {
	SAMPLES = 2000,
	SEEDS = 100,
};

struct outcome {
	double samples;
	double weight;
	double in_quarter; /* the share of the samples in the first quarter of the period */
};

static struct op_dither draw(enum op_event_class class, uint64_t rate, bool per_task,
                             uint64_t max_rate, uint64_t seed)
{
	const struct op_evsel evsel = { .class = class, .count = { OP_COUNT_RATE, rate } };

	return op_dither_draw(&evsel, per_task, max_rate, op_hash_mix(seed, rate));
}

/* A hardware event comes once a nanosecond. */
static struct outcome play(struct op_dither dither, uint64_t duration, uint64_t evsel_period)
{
	struct outcome outcome = { 0 };

	for (uint32_t i = 0; i < dither.event_count; i++) {
		struct perf_event_attr attr = { .freq = 1 };

		op_dither_set_attr(&dither, i, &attr);
		const uint64_t step =
			attr.freq ? NS_PER_SEC / attr.sample_freq : attr.sample_period;

		for (uint64_t time = step; time <= duration; time += step) {
			struct op_sample sample = { .period = step };

			if (!op_dither_keeps(&dither, &sample))
				continue;
			outcome.samples++;
			outcome.weight += (double)sample.period;
			outcome.in_quarter += time % evsel_period < evsel_period / 4;
		}
	}
	outcome.in_quarter /= outcome.samples;
	return outcome;
}

static const struct kind {
	enum op_event_class class;
	bool per_task;
	double margin; /* of a share */
} kinds[] = {
	{ OP_EVENT_CLOCK, false, 0.03 },
	{ OP_EVENT_CLOCK, true, 0.03 },
	/* Frequencies are whole numbers: 119 Hz meets a loop of 700 Hz at only 17 points. */
	{ OP_EVENT_HARDWARE, false, 0.06 },
};

static void the_rate_and_the_weight_are_kept(void **state UNUSED)
{
	static const uint64_t rates[] = { 1, 7, 99, 999, 9999, 100000 };

	for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
		for (uint64_t seed = 0; seed < SEEDS; seed++) {
			const uint64_t rate = rates[seed % ARRAY_SIZE(rates)];
			const uint64_t duration = SAMPLES * NS_PER_SEC / rate;
			const struct outcome got =
				play(draw(kind->class, rate, kind->per_task, NO_LIMIT, seed),
			             duration, 4);

			assert_float_equal(got.samples, SAMPLES, 10);
			assert_float_equal((got.weight / (double)duration), 1, 0.005);
		}
	}
}

static void no_multiple_or_fraction_of_the_mean_period_locks(void **state UNUSED)
{
	for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
		for (uint64_t seed = 0; seed < SEEDS; seed++) {
			const uint64_t rate = seed % 2 ? 999 : 100;
			const uint64_t mean = NS_PER_SEC / rate;
			const struct op_dither dither =
				draw(kind->class, rate, kind->per_task, NO_LIMIT, seed);
			const uint64_t periods[] = { mean,         2 * mean,     3 * mean,
				                     10 * mean,    mean / 2,     mean / 3,
				                     mean / 7,     mean * 3 / 2, NS_PER_MS,
				                     4 * NS_PER_MS };

			for (size_t i = 0; i < ARRAY_SIZE(periods); i++)
				assert_float_equal(
					play(dither, SAMPLES * mean, periods[i]).in_quarter, 0.25,
					kind->margin);
		}
	}
}

static void a_period_that_one_run_drew_does_not_lock_the_next(void **state UNUSED)
{
	for (int per_task = 0; per_task < 2; per_task++) {
		const uint64_t period =
			draw(OP_EVENT_CLOCK, 999, per_task, NO_LIMIT, 0).settings[0];
		uint32_t misses = 0;

		for (uint64_t seed = 1; seed <= 1000; seed++) {
			const double share =
				play(draw(OP_EVENT_CLOCK, 999, per_task, NO_LIMIT, seed),
			             SAMPLES * NS_PER_MS, period)
					.in_quarter;

			misses += share < 0.18 || share > 0.32;
		}
		assert_in_range(misses, 0, 20);
	}
}

static void timers_that_are_drawn_again_keep_the_rate(void **state UNUSED)
{
	static const uint64_t rates[] = { 1, 99, 999, 9999 };

	for (size_t i = 0; i < ARRAY_SIZE(rates); i++) {
		struct op_dither dither = draw(OP_EVENT_CLOCK, rates[i], false, NO_LIMIT, i);
		/* An idle target's timers are restarted less often. */
		const uint64_t pauses = i % 2 ? 1 : 5;
		uint64_t pause = pauses * op_dither_next_pause(&dither);
		double weight = 0;
		double duration = 0;
		uint32_t repeats = 0;

		for (int round = 0; round < 1000; round++) {
			const uint64_t before = dither.settings[0];

			op_dither_redraw(&dither);
			repeats += dither.settings[0] == before;
			struct op_dither restarted = dither;

			for (uint32_t timer = 0; timer < OP_DITHER_EVENTS; timer++)
				restarted.settings[timer] = op_dither_restart_period(
					&dither, timer, pause / dither.mean_period);
			pause = pauses * op_dither_next_pause(&dither);
			weight += play(restarted, pause, 4).weight;
			duration += (double)pause;
		}
		assert_float_equal((weight / duration), 1, 0.001);
		assert_in_range(repeats, 0, 10);
	}
}

static void no_event_passes_the_kernels_limit(void **state UNUSED)
{
	const struct op_dither clock = draw(OP_EVENT_CLOCK, 1000, true, 1000, 1);

	assert_int_equal(clock.event_count, 2);
	assert_true(MIN(clock.settings[0], clock.settings[1]) >= NS_PER_MS);
	assert_int_equal(draw(OP_EVENT_HARDWARE, 1000, true, 1000, 1).event_count, 0);
}

static void a_fixed_period_is_left_alone(void **state UNUSED)
{
	const struct op_evsel evsel = { .class = OP_EVENT_CLOCK,
		                        .count = { OP_COUNT_PERIOD, NS_PER_MS } };
	struct op_dither dither = op_dither_draw(&evsel, true, NO_LIMIT, 1);
	struct perf_event_attr attr = { .sample_period = NS_PER_MS };
	struct op_sample sample = { .period = NS_PER_MS };

	op_dither_set_attr(&dither, 0, &attr);
	assert_int_equal(attr.sample_period, NS_PER_MS);
	for (int i = 0; i < SAMPLES; i++)
		assert_true(op_dither_keeps(&dither, &sample));
	assert_int_equal(sample.period, NS_PER_MS);
	assert_int_equal(sample.flags, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_rate_and_the_weight_are_kept),
		cmocka_unit_test(no_multiple_or_fraction_of_the_mean_period_locks),
		cmocka_unit_test(a_period_that_one_run_drew_does_not_lock_the_next),
		cmocka_unit_test(timers_that_are_drawn_again_keep_the_rate),
		cmocka_unit_test(no_event_passes_the_kernels_limit),
		cmocka_unit_test(a_fixed_period_is_left_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
