/*
 * pprof files. One that is accepted must give every view, be summed, and be saved and read again.
 */
#include "report/pprof/file.h"
#include "report/pprof/read.h"
#include "report/report.h"
#include "report/sum.h"
#include "tests/fuzz/fuzz.h"

static void fill(struct op_symbolized_profile *profile)
{
	const uint32_t mapping = op_symbolized_add_mapping(
		profile, (struct op_symbolized_mapping){ "/bin/a", .build_id = { 2, { 1, 2 } } });
	const struct op_symbolized_line lines[] = {
		{ op_symbolized_add_function(profile,
		                             (struct op_symbolized_function){ "in", "a.c" }),
		  2 },
		{ op_symbolized_add_function(profile,
		                             (struct op_symbolized_function){ "f.isra.0", "a.c" }),
		  9 },
	};
	const uint32_t locations[] = { op_symbolized_add_location(profile, mapping, 16, lines, 2),
		                       op_symbolized_add_location(profile, mapping, 32, lines + 1,
		                                                  1) };
	const struct op_symbolized_task task = { "t", "p", "/c/d", mapping, 7 };

	profile->is_saved = true;
	profile->slice_ns = 10 * NS_PER_MS;
	profile->stats = (struct op_run_stats){
		OP_RUN_ENDED, .target = "pid 7", .duration_ns = NS_PER_SEC,
		.counters = { { "cpu-clock", .unit = OP_UNIT_CPU_NS, .rate = 99, .enabled = true } }
	};
	for (uint32_t i = 0; i < 3; i++) {
		const struct op_symbolized_sample sample = {
			.stack = op_symbolized_add_stack(profile, locations + i % 2, 2 - i % 2),
			.task = op_symbolized_add_task(profile, task),
			.tid = 8,
			.slice = 3 * i,
			.samples = 2,
			.weight = 2000,
		};

		FUZZ_CHECK(op_symbolized_add_sample(profile, &sample));
	}
	FUZZ_CHECK(op_symbolized_add_note(profile, "Cut: 1.25% of the profile, in a: a note."));
	FUZZ_CHECK(op_symbolized_add_source(profile,
	                                    (struct op_symbolized_source){ "a.c", "a\n\tb\r\n" }));
}

static void render(const struct op_symbolized_profile *profile, enum op_report report,
                   const char *narrowing, struct op_text *text)
{
	const struct op_report_input base = { .saved = profile };
	const struct op_report_input input = { .saved = profile,
		                               .narrowing = narrowing,
		                               .base = &base };

	text->size = 0;
	FUZZ_CHECK(op_report_render(report, &input, text, NULL) == 0);
}

/* Packed, unpacked, and without its heading, which makes it another program's. */
void fuzz_make_seeds(void)
{
	AUTO_SYMBOLIZED struct op_symbolized_profile profile = { 0 };
	CLEANUP(op_pprof_file_free) struct op_pprof_file file = { 0 };
	AUTO_TEXT struct op_text packed = { 0 };

	fill(&profile);
	render(&profile, OP_REPORT_PPROF, "detail=source", &packed);
	fuzz_seed(packed.data, packed.size);
	FUZZ_CHECK(op_pprof_file_open(&file, op_cursor_over(packed.data, packed.size), NULL) == 0);
	fuzz_seed(file.plain.data, file.plain.size);
	char *key = memmem(file.plain.data, file.plain.size, "\xa2\x06", 2);

	FUZZ_CHECK(key);
	key[1]++;
	fuzz_seed(file.plain.data, file.plain.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const narrowings[] = { "detail=source", "function=f*/time=0.015-",
		                                  "without=in/thread=8/cgroup=c/image=a" };
	AUTO_SYMBOLIZED struct op_symbolized_profile profile = { 0 };
	AUTO_SYMBOLIZED struct op_symbolized_profile again = { 0 };
	AUTO_SYMBOLIZED struct op_symbolized_profile sum = { 0 };
	AUTO_TEXT struct op_text text = { 0 };
	CLEANUP(op_gap_sums_free) struct op_gap_sums gaps = { 0 };
	struct op_error err = { 0 };

	if (op_pprof_read(&profile, op_cursor_over(data, size), NULL, &err) < 0) {
		FUZZ_CHECK(err.text[0]);
		return 0;
	}
	for (enum op_report report = 0; report < OP_REPORT_METRICS; report++)
		render(&profile, report, narrowings[size % ARRAY_SIZE(narrowings)], &text);
	render(&profile, OP_REPORT_PPROF, NULL, &text);
	FUZZ_CHECK(op_pprof_read(&again, op_cursor_over(text.data, text.size), NULL, &err) == 0);
	FUZZ_CHECK(again.total.weight == profile.total.weight);
	if (op_sum_add(&sum, &gaps, &profile, "a") && op_sum_add(&sum, &gaps, &again, "b") &&
	    op_gap_sums_note(&gaps, &sum))
		render(&sum, OP_REPORT_TIMELINE, NULL, &text);
	return 0;
}
