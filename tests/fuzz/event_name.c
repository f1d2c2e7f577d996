/* Event names, on each family's model. No event is opened, and no file that the input names. */
#include <stdio.h>

#include "pmu/pmu.h"
#include "tests/fuzz/fuzz.h"

static const char *const models[] = { "hsw", "spr", "amd64_fam19h_zen4", "power9", "arm_n1" };

void fuzz_make_seeds(void)
{
	static const char *const seeds[] = {
		"cpu-clock:u",
		"L1-dcache-load-misses",
		"0x108000c0:pp",
		"r34340401e0",
		"cpu/event=0xc0,inv,cmask=16/uP",
		"cpu/mem-loads,ldlat=30/",
		"ibs_op/cnt_ctl=1,l3missonly/",
		"hsw::MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=64:precise=2",
		"mem:0x404040/8:w",
		"sched:sched_switch",
	};

	for (size_t i = 0; i < ARRAY_SIZE(seeds); i++)
		fuzz_seed_text(seeds[i]);
}

static bool is_open_to_the_confined(enum op_event_class class)
{
	return class == OP_EVENT_CLOCK || class == OP_EVENT_SOFTWARE || class == OP_EVENT_OFF_CPU ||
	       class == OP_EVENT_HARDWARE;
}

static void try_event(struct op_pmu *pmu, const char *event)
{
	static struct op_config config;
	static struct op_evsel evsel;
	const enum op_event_class class = op_pmu_classify(pmu, event);
	AUTO_TEXT struct op_text text = { 0 };
	struct op_error err = { 0 };

	if (class == OP_EVENT_UPROBE)
		return;
	int result = op_pmu_check_event(pmu, event, &err);

	if (result == 0) {
		op_pmu_defaults(pmu, &config);
		snprintf(config.counters[0].event, OP_EVENT_NAME_MAX, "%s", event);
		result = op_pmu_evsel(pmu, &config, 0, &evsel, &err);
	}
	if (result < 0) {
		FUZZ_CHECK(err.code == -result && err.text[0]);
		return;
	}
	/* A spelling must not pass for less than it is. */
	FUZZ_CHECK(!is_open_to_the_confined(class) || evsel.class == class);
	FUZZ_CHECK(evsel.attr_count == 1 && (evsel.user || evsel.kernel));
	op_pmu_describe(pmu, &evsel, &text);
	FUZZ_CHECK(strstr(op_text_string(&text), "\nconfig=0x"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *event = fuzz_string(data, size);
	struct op_pmu *pmu = NULL;

	FUZZ_CHECK(op_pmu_new(&pmu, models[size % ARRAY_SIZE(models)], NULL) == 0);
	try_event(pmu, event);
	op_pmu_free(pmu);
	return 0;
}
