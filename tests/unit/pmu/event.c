/* Spellings, counts and modes, for events that are no CPU's own. */
#include <linux/hw_breakpoint.h>

#include "base/ratios.h"
#include "base/spelling.h"
#include "tests/unit/pmu/counters.h"

static void without_a_pmu_the_clock_is_the_default(void **state)
{
	struct bench *b = *state;

	use_model(b, NULL);
	assert_int_equal(op_pmu_features(b->pmu), 0);
	assert_string_equal(op_pmu_cpu_type(b->pmu), "timer");
	assert_string_equal(b->counter->event, "cpu-clock");
	assert_int_equal(counter_config(b, 0, NULL), PERF_COUNT_SW_CPU_CLOCK);
	assert_true(b->attr->freq && b->attr->exclude_idle);
	assert_int_equal(b->attr->sample_freq, 999);

	assert_int_equal(op_pmu_check_event(b->pmu, "cycles", NULL), 0);
	assert_int_equal(op_pmu_check_event(b->pmu, "mem-loads", NULL), 0);
	config_of(b, "cycles");
	assert_int_equal(op_pmu_check_run(b->pmu, &b->evsel, 1, &b->err), -EOPNOTSUPP);
	assert_contains(b->err.text, "use cpu-clock");
}

static void names_take_any_case_and_modifiers(void **state)
{
	struct bench *b = *state;

	use_model(b, NULL);
	assert_int_equal(config_of(b, "Page-Faults"), PERF_COUNT_SW_PAGE_FAULTS);
	assert_int_equal(config_of(b, "cs"), PERF_COUNT_SW_CONTEXT_SWITCHES);
	assert_int_equal(config_of(b, "llc-store-misses"), 0x10102);
	assert_int_equal(config_of(b, "dTLB-loads"), 0x3);
	config_of(b, "faults:u");
	assert_true(b->attr->exclude_kernel && !b->attr->exclude_user && !b->evsel.kernel);
	config_of(b, "faults:k");
	assert_true(!b->attr->exclude_kernel && b->attr->exclude_user);
	b->config.system.enable_kernel = false;
	assert_invalid(b, "faults:k", "both modes are left out");
	assert_invalid(b, "context-switches", "only in kernel mode");
}

static void a_misspelt_name_gets_the_nearest(void **state)
{
	struct bench *b = *state;

	put_file(b, "kernel/tracing/events/enable", "0");
	put_file(b, "kernel/tracing/events/sched/sched_waking/id", "318");
	put_file(b, "kernel/tracing/events/sched/sched_switch/id", "317");
	put_file(b, "kernel/tracing/events/sched/sched_switch/format",
	         "name: sched_switch\nID: 317\nformat:\n"
	         "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
	         "\tfield:pid_t prev_pid;\toffset:8;\tsize:4;\tsigned:1;\n\nprint fmt: \"\"");
	use_model(b, NULL);
	assert_refused(b, "cpu-clokc", "did you mean 'cpu-clock'?");
	assert_refused(b, "page_fault", "did you mean 'page-faults'?");
	assert_refused(b, "sched:sched_swich", "did you mean 'sched:sched_switch'?");
	assert_refused(b, "zzzzzzzz", "unknown event 'zzzzzzzz'");
	assert_refused(b, "cycles,instructions", "one event");
	assert_refused(b, "sched:*", "not a list or a pattern");
	assert_refused(b, "cycles:G", "unknown modifier");
	assert_refused(b, "", "such as cpu-clock");
	assert_refused(b, "-1", "negative");
	assert_refused(b, "0x10000000000000000", "out of range");
	assert_int_equal(config_of(b, "sched:sched_switch"), 317);
	assert_int_equal(b->attr->sample_period, 1);
}

static void no_name_leads_out_of_its_folder(void **state)
{
	struct bench *b = *state;

	put_file(b, "kernel/tracing/events/sched/sched_switch/id", "317");
	put_file(b, "kernel/tracing/outside/id", "1");
	put_file(b, "bus/event_source/type", "7");
	put_device(b, "uprobe", "type 8");
	use_model(b, NULL);
	assert_refused(b, "..:outside", "unknown event");
	assert_refused(b, "sched:../../outside", "unknown event");
	assert_refused(b, "../config=1/", "unknown PMU");
	/* Its config1 would be read as a pointer into the daemon. */
	assert_refused(b, "uprobe/config1=0x1000/", "not written with terms");
}

static void counts_follow_the_event(void **state)
{
	struct bench *b = *state;

	use_model(b, NULL);
	b->counter->count = (struct op_count){ OP_COUNT_PERIOD, 9999 };
	assert_invalid(b, "cpu-clock", "at least 10000");
	assert_invalid(b, "off-cpu", "every wait");
	config_of(b, "page-faults");
	assert_int_equal(b->attr->sample_period, 9999);
	assert_int_equal(b->attr->sample_type, 0);
	b->counter->count = (struct op_count){ OP_COUNT_PERIOD, UINT64_C(1) << 63 };
	assert_invalid(b, "page-faults", "out of range");
	b->counter->count = (struct op_count){ OP_COUNT_RATE, INT32_MAX + UINT64_C(1) };
	assert_invalid(b, "page-faults", "perf_event_max_sample_rate");
	b->counter->count = (struct op_count){ OP_COUNT_RATE, 99 };
	config_of(b, "page-faults");
	assert_int_equal(b->attr->sample_type, PERF_SAMPLE_PERIOD);
	b->counter->count = (struct op_count){ OP_COUNT_ONLY, 0 };
	config_of(b, "cpu-clock");
	assert_false(op_evsel_samples(&b->evsel) || b->attr->sample_period);
}

static void settings_that_an_event_lacks_are_invalid(void **state)
{
	struct bench *b = *state;

	use_model(b, NULL);
	b->counter->unit_mask = 1;
	assert_invalid(b, "cpu-clock", "write 0 to unit_mask");
	b->counter->unit_mask = 0;
	b->counter->config1 = 1;
	assert_invalid(b, "mem:0x1000", "write 0 to config1");
	b->counter->config1 = 0;
	b->counter->precise = 1;
	assert_invalid(b, "cpu-clock", "cannot be precise");
	config_of(b, "page-faults");
	assert_true(b->attr->sample_type & PERF_SAMPLE_ADDR);
	b->counter->precise = OP_PRECISE_MAX;
	config_of(b, "cpu-clock");
	assert_false(b->attr->precise_ip || b->attr->sample_type & PERF_SAMPLE_ADDR);
}

static void breakpoints_take_a_length_and_an_access(void **state)
{
	struct bench *b = *state;

	use_model(b, NULL);
	config_of(b, "mem:0x404040/8:W");
	assert_int_equal(b->attr->bp_addr, 0x404040);
	assert_int_equal(b->attr->bp_len, 8);
	assert_int_equal(b->attr->bp_type, HW_BREAKPOINT_W);
	config_of(b, "mem:0x404042");
	assert_int_equal(b->attr->bp_len, 2);
	assert_int_equal(b->attr->bp_type, HW_BREAKPOINT_RW);
	assert_int_equal(op_pmu_explain(b->pmu, &b->evsel, ENOSPC, &b->err), -ENOSPC);
	assert_contains(b->err.text, "no breakpoint register is left");
	assert_refused(b, "mem:counter", "not an address");
	assert_refused(b, "mem:0x10/3", "length");
	assert_refused(b, "mem:0x10:wx", "access");
}

static int find_scoped(UNUSED int fd, const char *symbol, uint64_t *offset, struct op_error *err)
{
	*offset = 0x1234;
	return strcmp(symbol, "ns::f") ? op_fail(err, ENOENT, "no function %s", symbol) : 0;
}

static void uprobes_ask_the_finder_about_regular_files_only(void **state)
{
	struct bench *b = *state;
	char event[256];

	put_device(b, "uprobe", "type 8");
	put_file(b, "a:b/program", "0123456789");
	use_model(b, NULL);
	op_pmu_set_symbol_finder(b->pmu, find_scoped);
	snprintf(event, sizeof(event), "uprobe:%s/a:b/program:ns::f", b->sysfs);
	config_of(b, event);
	assert_int_equal(b->attr->type, 8);
	assert_int_equal(b->attr->probe_offset, 0x1234);
	assert_string_equal(b->evsel.path + strlen(b->sysfs), "/a:b/program");
	snprintf(event, sizeof(event), "uprobe:%s/a:b/program:g", b->sysfs);
	assert_refused(b, event, "no function g");
	snprintf(event, sizeof(event), "uprobe:%s/a:b/program:11", b->sysfs);
	assert_refused(b, event, "out of range");
	snprintf(event, sizeof(event), "uprobe:%s/fifo", b->sysfs);
	assert_int_equal(mkfifo(event + strlen("uprobe:"), 0600), 0);
	snprintf(event, sizeof(event), "uprobe:%s/fifo:f", b->sysfs);
	assert_refused(b, event, "not a program");
	assert_refused(b, "uprobe:./program:f", "absolute path");
}

static void other_pmus_count_on_their_own_cpus(void **state)
{
	struct bench *b = *state;

	put_device(b, "power",
	           "type 21 cpumask 0,8 format/event config:0-7 "
	           "events/energy-pkg event=0x02 events/energy-pkg.unit Joules");
	use_model(b, NULL);
	assert_int_equal(config_of(b, "power/energy-pkg/"), 2);
	assert_int_equal(b->attr->type, 21);
	assert_true(b->evsel.whole_cpus_only && !op_evsel_samples(&b->evsel));
	assert_non_null(op_pmu_setup_cpu(b->pmu, &b->evsel, 8));
	assert_null(op_pmu_setup_cpu(b->pmu, &b->evsel, 1));
	assert_refused(b, "power/event=0x100/", "at most 0xff");
	assert_refused(b, "power/energy-pk/", "did you mean 'energy-pkg'?");
	assert_refused(b, "power/energy-pkg.unit/", "unknown term");
	assert_refused(b, "powr/event=1/", "did you mean 'power'?");
	assert_refused(b, "power/event=1", "PMU/TERMS/");
}

static void the_class_shows_in_the_spelling(void **state)
{
	static const struct {
		const char *event;
		enum op_event_class class;
	} cases[] = {
		{ "cpu-clock:u", OP_EVENT_CLOCK },
		{ "faults", OP_EVENT_SOFTWARE },
		{ "OFF-CPU", OP_EVENT_OFF_CPU },
		{ "cycles:pp", OP_EVENT_HARDWARE },
		{ "r1803fb1", OP_EVENT_HARDWARE },
		{ "cpu/event=0xc0/u", OP_EVENT_HARDWARE },
		{ "UOPS_RETIRED:ALL", OP_EVENT_HARDWARE },
		{ "ibs_op//", OP_EVENT_IBS },
		{ "msr/tsc/", OP_EVENT_OTHER_PMU },
		{ "rapl::RAPL_ENERGY_PKG", OP_EVENT_OTHER_PMU },
		{ "MEM:0x10/8:w", OP_EVENT_BREAKPOINT },
		{ "9p:9p_client_req", OP_EVENT_TRACEPOINT },
		{ "uprobe:/bin/sh:f", OP_EVENT_UPROBE },
	};
	struct bench *b = *state;

	use_model(b, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(op_pmu_classify(b->pmu, cases[i].event), cases[i].class);
}

static void spellings_of_one_event_are_equal(void **state UNUSED)
{
	static const char *const events[][6] = {
		{ "cycles", "CPU-Cycles", "cycles:pp", "cycles:ku", "cpu/cpu-cycles/" },
		{ "cycles:u", "cpu-cycles:upp", "cpu/cycles/u", "cpu/cycles/:u" },
		{ "cycles:k" },
		{ "cpu_core/cycles/", "CPU_CORE/cycles/P" },
		{ "LLC-loads", "llc-loads" },
		{ "0xc0", "192", "0xC0" },
		{ "rc0", "r00C0", "r0xc0" },
		{ "r192" },
		{ "INST_RETIRED:ANY_P", "inst_retired:any_p" },
		{ "mem:0x10:w" },
		{ "mem:0x10:r" },
		{ "uprobe:/a:f", "UPROBE:/a:f" },
		{ "uprobe:/a:F" },
		{ "uprobe:/a:p" },
		{ "uprobe:/a:pp" },
		{ "cpu/" },
		{ "r" },
		{ "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
		const struct op_spelling first = op_spelling_of(events[i][0]);

		for (size_t j = 0; j < ARRAY_SIZE(events); j++) {
			for (const char *const *event = events[j]; *event; event++) {
				const struct op_spelling other = op_spelling_of(*event);

				if ((!strcmp(first.name, other.name) &&
				     first.modes == other.modes) != (i == j))
					fail_msg("%s and %s", events[i][0], *event);
			}
		}
	}
	assert_true(op_event_is_cycles((struct op_event_id){ "cpu-cycles", UINT32_MAX }));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		BENCH_TEST(without_a_pmu_the_clock_is_the_default),
		BENCH_TEST(names_take_any_case_and_modifiers),
		BENCH_TEST(a_misspelt_name_gets_the_nearest),
		BENCH_TEST(no_name_leads_out_of_its_folder),
		BENCH_TEST(counts_follow_the_event),
		BENCH_TEST(settings_that_an_event_lacks_are_invalid),
		BENCH_TEST(breakpoints_take_a_length_and_an_access),
		BENCH_TEST(uprobes_ask_the_finder_about_regular_files_only),
		BENCH_TEST(other_pmus_count_on_their_own_cpus),
		BENCH_TEST(the_class_shows_in_the_spelling),
		cmocka_unit_test(spellings_of_one_event_are_equal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
