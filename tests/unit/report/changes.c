/* Which functions a diff takes for the same, and which changes for noise. */
#include <stdio.h>

#include "report/views/views.h"
#include "tests/unit/report/fake_symbolizer.h"

struct row {
	const char *image;
	const char *name;
	uint64_t samples;
	uint64_t weight; /* or else one for each sample */
};

#define ROWS(...) ((const struct row[]){ __VA_ARGS__, { 0 } })

struct setting {
	uint8_t builds[2]; /* 0: no build id */
	enum op_unit unit;
	bool lacks_period;
	uint64_t start_epoch_ns; /* of both */
};

static void fill(struct op_symbolized_profile *profile, const struct row *rows, uint8_t build,
                 struct setting setting)
{
	profile->stats = (struct op_run_stats){
		OP_RUN_ENDED,
		.start_epoch_ns = setting.start_epoch_ns,
		.counters = { { "event", .unit = setting.unit, .period = 1, .enabled = true } },
	};
	profile->lacks_period = setting.lacks_period;
	for (; rows->name; rows++) {
		const struct op_symbolized_mapping mapping = {
			rows->image, .build_id = { .size = build != 0, .bytes = { build } }
		};
		const struct op_symbolized_line line = { op_symbolized_add_function(
			profile, (struct op_symbolized_function){ rows->name }) };
		const uint32_t location = op_symbolized_add_location(
			profile, op_symbolized_add_mapping(profile, mapping), 0, &line, 1);
		const struct op_symbolized_sample sample = {
			.stack = op_symbolized_add_stack(profile, &location, 1),
			.task = op_symbolized_add_task(
				profile, (struct op_symbolized_task){ "t", "p", .pid = 7 }),
			.samples = rows->samples,
			.weight = rows->weight ?: rows->samples,
		};

		assert_true(op_symbolized_add_sample(profile, &sample));
	}
}

/* `wanted` has each row's change, mark and name, and begins with "Moved" if there is that note. */
static void assert_diff(struct setting setting, const struct row *before, const struct row *after,
                        const char *wanted)
{
	AUTO_SYMBOLIZED struct op_symbolized_profile profile = { .base = calloc(1,
		                                                                sizeof(profile)) };
	AUTO_TEXT struct op_text text = { 0 };
	AUTO_TEXT struct op_text got = { 0 };

	fill(profile.base, before, setting.builds[0], setting);
	fill(&profile, after, setting.builds[1], setting);
	assert_true(op_render_diff(&profile, &text));
	op_text_add(&got, strstr(op_text_string(&text), "# Moved: ") ? "Moved; " : "");
	for (char *rest = text.data, *line; (line = strsep(&rest, "\n")) && *line;) {
		char change[32];
		char mark;
		int name = 0;

		if (*line != '#' &&
		    sscanf(line, "%31s %*s %c %*s %*s %*s %*s %n", change, &mark, &name) == 2)
			op_text_printf(&got, "%s %c %s; ", change, mark, line + name);
	}
	assert_string_equal(op_text_string(&got), wanted);
}

static const struct setting rebuilt = { { 1, 2 } };
static const struct setting script = { 0 };

static void namesakes_that_have_moved_count_as_one(void **state UNUSED)
{
	assert_diff(rebuilt, ROWS({ "a", "f (+0x10)", 100 }, { "a", "f (+0x2f)", 300 }),
	            ROWS({ "a", "f (+0x2f)", 100 }, { "a", "f (+0x40)", 310 }), "Moved; +10 ! f; ");
	assert_diff(rebuilt, ROWS({ "a", "l (a.cc:3:21)", 100 }, { "a", "l (b.cc:3:21)", 7 }),
	            ROWS({ "a", "l (a.cc:5:21)", 100 }, { "a", "l (b.cc:3:21)", 9 }),
	            "Moved; +2 ! l (b.cc:3:21); +0 ~ l (a.cc); ");
	assert_diff(rebuilt, ROWS({ "a", "[a+0x10]", 100 }), ROWS({ "a", "[a+0x20]", 100 }),
	            "Moved; +0 ~ [a]; ");
	assert_diff(script, ROWS({ "a.js", "parse (a.js:40)", 1 }),
	            ROWS({ "a.js", "parse (a.js:42)", 1 }), "Moved; +0 ~ parse (a.js); ");
	assert_diff(script, ROWS({ "a.rb", "f (a.rb)", 9 }),
	            ROWS({ "a.rb", "f (a.rb:1)", 8 }, { "a.rb", "f (a.rb:7)", 1 }),
	            "Moved; +0 ~ f (a.rb); ");
}

static void namesakes_that_stay_are_apart(void **state UNUSED)
{
	assert_diff((struct setting){ { 1, 1 } }, ROWS({ "a", "f (+0x10)", 100 }),
	            ROWS({ "a", "f (+0x20)", 200 }), "+200 ! f (+0x20); -100 ! f (+0x10); ");
	/* One process has run both. */
	assert_diff((struct setting){ .start_epoch_ns = 1 }, ROWS({ "a.js", "t (a.js:1)", 100 }),
	            ROWS({ "a.js", "t (a.js:2)", 200 }), "+200 ! t (a.js:2); -100 ! t (a.js:1); ");
	/* Chance explains the one that has gone. */
	assert_diff(script, ROWS({ "a.js", "t (a.js:1)", 500 }, { "a.js", "t (a.js:2)", 1 }),
	            ROWS({ "a.js", "t (a.js:1)", 500 }, { "a.js", "t (a.js:3)", 90 }),
	            "+90 ! t (a.js:3); -1 ! t (a.js:2); +0 ~ t (a.js:1); ");
}

static void a_renamed_program_keeps_a_name_that_a_library_has_too(void **state UNUSED)
{
	assert_diff(rebuilt,
	            ROWS({ "old", "hash", 300 }, { "old", "main", 1 }, { "lib.so", "hash", 1 }),
	            ROWS({ "new", "hash", 305 }, { "new", "main", 1 }, { "lib.so", "hash", 2 }),
	            "+5 ! hash; +1 ! hash; +0 ~ main; ");
}

static void a_long_wait_is_no_noisier_than_many_short_ones(void **state UNUSED)
{
	const struct setting waits = { .unit = OP_UNIT_OFF_CPU_NS };

	assert_diff(waits, ROWS({ "a", "f", 1, 100 * NS_PER_MS }, { "a", "g", 90, 90 * NS_PER_MS }),
	            ROWS({ "a", "f", 1, 200 * NS_PER_MS }, { "a", "g", 99, 99 * NS_PER_MS }),
	            "+100.00 ! f; +9.00 ~ g; ");
}

static void noise_is_unknown_without_a_period(void **state UNUSED)
{
	assert_diff((struct setting){ .lacks_period = true }, ROWS({ "a", "f", 1, 1000 }),
	            ROWS({ "a", "f", 1, 10000 }), "+9000 ? f; ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(namesakes_that_have_moved_count_as_one),
		cmocka_unit_test(namesakes_that_stay_are_apart),
		cmocka_unit_test(a_renamed_program_keeps_a_name_that_a_library_has_too),
		cmocka_unit_test(a_long_wait_is_no_noisier_than_many_short_ones),
		cmocka_unit_test(noise_is_unknown_without_a_period),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
