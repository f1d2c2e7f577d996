/* The symbolized profile: built by hand or from a run's sums, and read by the views. */
#include "profile/symbolize.h"
#include "report/notes.h"
#include "report/views/views.h"
#include "tests/unit/report/fake_symbolizer.h"

static const struct op_run_stats run_stats = {
	OP_RUN_ENDED,
	.depth = 8,
	.counters = { { "cycles", .rate = 99, .enabled = true, .kernel = true, .user = true } },
};

typedef bool view(const struct op_symbolized_profile *profile, struct op_text *text);

static void assert_shows(const struct op_symbolized_profile *profile, view *render,
                         const char *part)
{
	AUTO_TEXT struct op_text text = { 0 };

	assert_true(render(profile, &text));
	assert_contains(op_text_string(&text), part);
}

static struct op_symbolized_line line_of(struct op_symbolized_profile *profile, const char *name,
                                         uint32_t line)
{
	const struct op_symbolized_function function = { name, "a.c" };

	return (struct op_symbolized_line){ op_symbolized_add_function(profile, function), line };
}

static uint32_t add_app(struct op_symbolized_profile *profile)
{
	return op_symbolized_add_mapping(profile, (struct op_symbolized_mapping){ "/bin/app" });
}

static void views_show_each_line_of_a_location(void **state UNUSED)
{
	AUTO_SYMBOLIZED struct op_symbolized_profile profile = { .stats = run_stats };
	const struct op_symbolized_line hot[] = { line_of(&profile, "add", 3),
		                                  line_of(&profile, "sum", 12) };
	const struct op_symbolized_line root[] = { line_of(&profile, "run", 20),
		                                   line_of(&profile, "main", 30) };
	const uint32_t locations[] = {
		op_symbolized_add_location(&profile, add_app(&profile), 0x10, hot, 2),
		op_symbolized_add_location(&profile, add_app(&profile), 0x20, root, 2),
	};
	struct op_symbolized_sample sample = {
		.stack = op_symbolized_add_stack(&profile, locations, 2),
		.task = op_symbolized_add_task(&profile, (struct op_symbolized_task){ "t", "p" }),
		.samples = 3,
		.weight = 30,
	};

	assert_true(op_symbolized_add_sample(&profile, &sample));
	sample.stack = op_symbolized_add_stack(&profile, locations + 1, 1);
	sample.samples = 1;
	sample.weight = 10;
	assert_true(op_symbolized_add_sample(&profile, &sample));
	assert_int_equal(profile.mappings.count, 1);
	assert_int_equal(line_of(&profile, "sum", 0).function, hot[1].function);
	assert_shows(&profile, op_render_folded, "t;main;run 1\nt;main;run;sum;add 3\n");
	assert_shows(&profile, op_render_top,
	             " 75.00%  75.00%        3  app    add\n"
	             " 25.00% 100.00%        1  app    run\n"
	             "  0.00% 100.00%        0  app    main\n"
	             "  0.00%  75.00%        0  app    sum\n");
	assert_shows(&profile, op_render_lines, "  0.00%  75.00%        0  app    a.c:12  sum\n");
	assert_shows(&profile, op_render_images, "100.00% 100.00%        4  /bin/app\n");
	assert_shows(&profile, op_render_flamegraph, "<title>sum in app (3 samples");
}

static void the_builder_refuses_unknown_ids_and_deep_stacks(void **state UNUSED)
{
	static uint32_t locations[OP_SYMBOLIZED_MAX_DEPTH / 2 + 1];
	AUTO_SYMBOLIZED struct op_symbolized_profile profile = { .stats = run_stats };
	const struct op_symbolized_line lines[] = { line_of(&profile, "f", 1),
		                                    line_of(&profile, "g", 2),
		                                    { .function = 3 } };
	const uint32_t app = add_app(&profile);
	struct op_symbolized_sample sample = { .task = 1, .samples = 1, .weight = 1 };

	assert_false(op_symbolized_add_location(&profile, app + 1, 0, lines, 2));
	assert_false(op_symbolized_add_location(&profile, app, 0, lines, 0));
	assert_false(op_symbolized_add_location(&profile, app, 0, lines, 3));
	assert_false(op_symbolized_add_stack(&profile, (uint32_t[]){ 1 }, 1));
	assert_false(op_symbolized_add_task(
		&profile, (struct op_symbolized_task){ "t", "p", .exe = app + 1 }));
	assert_false(op_symbolized_add_sample(&profile, &sample));
	assert_int_equal(op_symbolized_add_location(&profile, app, 0, lines, 2), 1);
	for (size_t i = 0; i < ARRAY_SIZE(locations); i++)
		locations[i] = 1;
	assert_false(op_symbolized_add_stack(&profile, locations, ARRAY_SIZE(locations)));
	sample.stack = op_symbolized_add_stack(&profile, locations, ARRAY_SIZE(locations) - 1);
	sample.task = op_symbolized_add_task(&profile, (struct op_symbolized_task){ "t", "p" });
	assert_true(op_symbolized_add_sample(&profile, &sample));
	assert_shows(&profile, op_render_folded, ";g;f;g;f 1\n");
	assert_shows(&profile, op_render_flamegraph, "<title>f in app (1 sample");
}

/* Symbolizes a copy of a run of two threads, then frees and overwrites all that it was made of. */
static void symbolize_a_run(struct op_symbolized_profile *result, bool by_thread_and_time)
{
	char path[] = "/bin/app";
	char name[] = "main";
	struct op_image app = { path, .names = { name } };
	struct op_stack_store *store = op_stack_store_new(MIB);
	struct op_profile *profile = op_profile_new(store);
	struct op_profile *copy = op_profile_blank(0);
	struct op_stack_trace trace;
	const struct op_profile_entry entry = {
		op_stack_store_add_task_info(store,
		                             &(struct op_task_info){ "t", "p", "/c", &app, 7 }),
		op_stack_store_add_stack(store,
		                         TRACE(&trace, in_function(&app, 1), in_function(&app, 0))),
		1,
		5,
	};

	op_profile_keep_timeline(profile, 1);
	op_profile_add_at(profile, &entry, 7, 1 * NS_PER_MS);
	op_profile_add_at(profile, &entry, 8, 2 * NS_PER_MS);
	op_profile_add_at(profile, &entry, 7, 9 * NS_PER_MS);
	op_profile_add_at(profile, &entry, 7, 35 * NS_PER_MS);
	assert_true(op_profile_copy(copy, profile) && op_profile_copy_timeline(copy, profile));
	op_profile_free(profile);
	assert_true(op_profile_symbolize(
		result,
		&(struct op_symbolize_request){ .stats = &run_stats,
	                                        .profile = copy,
	                                        .detail = OP_SYMBOLIZED_NAMES,
	                                        .by_thread_and_time = by_thread_and_time }));
	op_profile_free(copy);
	op_ref_put(op_stack_store_ref(store));
	assert_int_equal(app.owners, 0);
	explicit_bzero(path, sizeof(path));
	explicit_bzero(name, sizeof(name));
}

static void a_profile_outlives_its_run(void **state UNUSED)
{
	AUTO_SYMBOLIZED struct op_symbolized_profile profile = { 0 };

	symbolize_a_run(&profile, false);
	assert_int_equal(profile.samples.count, 1);
	assert_int_equal(profile.slice_ns, 0);
	assert_shows(&profile, op_render_folded, "t;main;[unknown] 4\n");
	assert_shows(&profile, op_render_top, "Unnamed: 100.00% of the profile, in /bin/app:");
	assert_shows(&profile, op_render_cgroups, "100.00% 100.00%        4  /c\n");
}

static void samples_split_by_thread_and_time_when_asked(void **state UNUSED)
{
	static const struct op_symbolized_sample wanted[] = {
		{ 1, 1, .tid = 7, .slice = 0, .samples = 2, .weight = 10 },
		{ 1, 1, .tid = 8, .slice = 0, .samples = 1, .weight = 5 },
		{ 1, 1, .tid = 7, .slice = 3, .samples = 1, .weight = 5 },
	};
	AUTO_SYMBOLIZED struct op_symbolized_profile profile = { 0 };

	symbolize_a_run(&profile, true);
	assert_int_equal(profile.slice_ns, 10 * NS_PER_MS);
	assert_int_equal(profile.samples.count, ARRAY_SIZE(wanted));
	assert_memory_equal(profile.samples.items, wanted, sizeof(wanted));
	assert_shows(&profile, op_render_folded, "t;main;[unknown] 4\n");
}

static void periods_that_do_not_add_up_have_a_note(void **state UNUSED)
{
	static const struct {
		uint64_t samples;
		uint64_t weight;
		const char *topic;
	} cases[] = { { 10, 1150, "Rough: " },
		      { 10, 700, "Rough: " },
		      { 700, 700, "Short: " },
		      { 10, 1050, "" } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct op_symbolized_profile profile = { .stats = run_stats };
		struct op_counter_stats *counter = &profile.stats.counters[0];
		AUTO_TEXT struct op_text notes = { 0 };

		counter->samples = cases[i].samples;
		counter->weight = cases[i].weight;
		counter->weight_due = 1000;
		op_format_counter_notes(&notes, "", &profile);
		assert_contains(op_text_string(&notes), cases[i].topic);
		assert_int_equal(notes.size > 0, *cases[i].topic != '\0');
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(views_show_each_line_of_a_location),
		cmocka_unit_test(the_builder_refuses_unknown_ids_and_deep_stacks),
		cmocka_unit_test(a_profile_outlives_its_run),
		cmocka_unit_test(samples_split_by_thread_and_time_when_asked),
		cmocka_unit_test(periods_that_do_not_add_up_have_a_note),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
