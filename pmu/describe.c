/* The text of `attr` and of `events`. */
#include <inttypes.h>
#include <linux/hw_breakpoint.h>
#include <stdio.h>

#include "pmu/model.h"
#include "pmu/pfm.h"

static void describe_config(const struct op_evsel *evsel, const struct perf_event_attr *attr,
                            struct op_text *text)
{
	op_text_printf(text, "type=%u\nconfig=0x%" PRIx64 "\n", attr->type, (uint64_t)attr->config);
	if (evsel->class == OP_EVENT_BREAKPOINT) {
		op_text_printf(text, "bp_addr=0x%" PRIx64 "\nbp_len=%" PRIu64 "\nbp_type=%s%s%s\n",
		               (uint64_t)attr->bp_addr, (uint64_t)attr->bp_len,
		               attr->bp_type & HW_BREAKPOINT_R ? "r" : "",
		               attr->bp_type & HW_BREAKPOINT_W ? "w" : "",
		               attr->bp_type & HW_BREAKPOINT_X ? "x" : "");
	} else if (evsel->class == OP_EVENT_UPROBE) {
		op_text_add(text, "uprobe_path=");
		op_text_escaped(text, evsel->path, "");
		op_text_printf(text, "\nprobe_offset=0x%" PRIx64 "\n",
		               (uint64_t)attr->probe_offset);
	} else {
		op_text_printf(text, "config1=0x%" PRIx64 "\n", (uint64_t)attr->config1);
		if (attr->config2)
			op_text_printf(text, "config2=0x%" PRIx64 "\n", (uint64_t)attr->config2);
	}
}

static void describe_sampling(const struct perf_event_attr *attr, struct op_text *text)
{
	static const struct {
		uint64_t bits;
		const char *name;
	} fields[] = {
		{ PERF_SAMPLE_PERIOD, "period" },
		{ PERF_SAMPLE_ADDR, "addr" },
		{ PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT, "weight" },
		{ PERF_SAMPLE_DATA_SRC, "data_src" },
		{ PERF_SAMPLE_RAW, "raw" },
		{ PERF_SAMPLE_BRANCH_STACK, "branches" },
	};
	const char *separator = "";

	op_text_printf(text, "sample_%s=%" PRIu64 "\nprecise_ip=%u\nsample_fields=",
	               attr->freq ? "freq" : "period", (uint64_t)attr->sample_period,
	               (unsigned)attr->precise_ip);
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		if (attr->sample_type & fields[i].bits) {
			op_text_printf(text, "%s%s", separator, fields[i].name);
			separator = ",";
		}
	}
	if (attr->branch_sample_type)
		op_text_printf(text, "\nbranch_sample_type=0x%" PRIx64,
		               (uint64_t)attr->branch_sample_type);
	op_text_printf(text,
	               "\nexclude_user=%d\nexclude_kernel=%d\nexclude_hv=%d\nexclude_idle=%d\n"
	               "exclude_host=%d\nexclude_guest=%d\n",
	               attr->exclude_user, attr->exclude_kernel, attr->exclude_hv,
	               attr->exclude_idle, attr->exclude_host, attr->exclude_guest);
}

void op_pmu_describe(const struct op_pmu *pmu, const struct op_evsel *evsel, struct op_text *text)
{
	const struct op_model *model = op_model_of(pmu, evsel->class);

	op_text_add(text, "name=");
	op_text_escaped(text, evsel->name, "");
	op_text_char(text, '\n');
	for (uint32_t i = 0; i < evsel->attr_count; i++) {
		const struct op_evsel_attr *pmu_attr = &evsel->attrs[i];

		if (pmu_attr->device[0])
			op_text_printf(text, "pmu=%s\n", pmu_attr->device);
		if (pmu_attr->has_cpus) {
			op_text_add(text, "cpus=");
			op_cpuset_format(&pmu_attr->cpus, text);
			op_text_char(text, '\n');
		}
		describe_config(evsel, &pmu_attr->attr, text);
		/* A recording's events have no device, and may come from any CPU. */
		if (model->describe && pmu_attr->device[0] && !op_event_is_generic(&pmu_attr->attr))
			model->describe(pmu, pmu_attr, text);
		if (evsel->sole_counter)
			op_text_add(text, "counters=1\n");
		if (pmu_attr->has_leader)
			op_text_printf(text, "leader=0x%" PRIx64 "\n",
			               (uint64_t)pmu_attr->leader.config);
		describe_sampling(&pmu_attr->attr, text);
	}
}

struct listing {
	const struct op_pmu *pmu;
	struct op_text *text;
	uint32_t classes;
	struct op_device device;
	struct op_config config; /* counter 0 holds the event being probed */
	struct op_evsel evsel;
};

static bool wants(const struct listing *listing, enum op_event_class class)
{
	return listing->classes & 1U << class;
}

static int add_line(void *context, const char *name, const char *description)
{
	struct op_text *text = ((struct listing *)context)->text;

	op_text_printf(text, "%s\t", name);
	for (const char *at = description; *at; at++)
		op_text_char(text, (char)(*at >= ' ' && *at <= '~' ? *at : ' '));
	op_text_char(text, '\n');
	return 0;
}

static int try_event(struct listing *listing, const char *name, enum op_count_kind kind)
{
	struct op_counter_config *counter = &listing->config.counters[0];

	snprintf(counter->event, sizeof(counter->event), "%s", name);
	counter->count.kind = kind;
	const int result = op_pmu_evsel(listing->pmu, &listing->config, 0, &listing->evsel, NULL);

	return result < 0 ? result : op_pmu_probe(listing->pmu, &listing->evsel, NULL);
}

static int add_if_it_works(struct listing *listing, const char *name, const char *description)
{
	if (!wants(listing, op_pmu_classify(listing->pmu, name)))
		return 0;
	int result = try_event(listing, name, OP_COUNT_AUTO);

	/* With no interrupt the PMU can still count, and sampling is all that it refuses. */
	if (result == -EOPNOTSUPP && listing->pmu->can_probe)
		result = try_event(listing, name, OP_COUNT_ONLY);
	if (result == -ENOMEM || result == -EMFILE || result == -ENFILE)
		return result;
	return result < 0 ? 0 : add_line(listing, name, description);
}

static int add_alias(void *context, const char *alias)
{
	struct listing *listing = context;
	char name[OP_EVENT_NAME_MAX];
	char terms[OP_DEVICE_LINE_MAX];
	struct op_perf_name known;

	if (strchr(alias, '.') || op_perf_name_find(alias, &known))
		return 0;
	const int result = op_device_read(listing->pmu, &listing->device, "events", alias, terms);

	snprintf(name, sizeof(name), "%s/%s/", listing->device.name, alias);
	if (result < 0)
		return result;
	return add_if_it_works(listing, strcmp(listing->device.name, "cpu") ? name : alias, terms);
}

static int add_aliases(struct listing *listing)
{
	const int result =
		op_device_each(listing->pmu, &listing->device, "events", add_alias, listing);

	return result == -ENOENT ? 0 : result;
}

static int add_other_device(void *context, const char *name)
{
	struct listing *listing = context;
	char spelling[OP_DEVICE_LINE_MAX + 4];

	snprintf(spelling, sizeof(spelling), "%s//", name);
	if (op_pmu_classify(listing->pmu, spelling) != OP_EVENT_OTHER_PMU)
		return 0;
	const int result = op_device_find(listing->pmu, name, &listing->device);

	return result == -ENOENT ? 0 : result < 0 ? result : add_aliases(listing);
}

static int add_tracepoint(void *listing, const char *name)
{
	return add_line(listing, name, "Tracepoint");
}

static int add_hardware(struct listing *listing)
{
	int result = 0;

	if (!wants(listing, OP_EVENT_HARDWARE) || !(listing->pmu->features & OP_PMU_HARDWARE))
		return 0;
	for (uint32_t i = 0; result == 0 && i < listing->pmu->core_count; i++) {
		listing->device = listing->pmu->cores[i];
		result = add_aliases(listing);
	}
	return result < 0 ? result : op_pfm_each(listing->pmu, add_line, listing);
}

static int add_all(struct listing *listing)
{
	struct op_perf_name name;
	int result = 0;

	for (size_t i = 0; result == 0 && op_perf_name_at(i, &name); i++)
		/* Which cache events a named model has is known only to its kernel driver. */
		if (name.type != PERF_TYPE_HW_CACHE || !op_pmu_is_named(listing->pmu))
			result = add_if_it_works(listing, name.name, name.description);
	if (result == 0)
		result = add_hardware(listing);
	if (result == 0 && wants(listing, OP_EVENT_OTHER_PMU))
		result = op_each_device(listing->pmu, add_other_device, listing);
	if ((result == 0 || result == -ENOENT) && wants(listing, OP_EVENT_TRACEPOINT) &&
	    listing->pmu->kernel_permitted)
		result = op_each_tracepoint(listing->pmu, add_tracepoint, listing);
	/* An event that is forbidden or absent is listed as not working here. */
	return result == -EACCES || result == -EOPNOTSUPP || result == -ENOENT ? 0 : result;
}

int op_pmu_list_events(const struct op_pmu *pmu, uint32_t classes, struct op_text *text,
                       struct op_error *err)
{
	AUTO_FREE struct listing *listing = calloc(1, sizeof(*listing));

	if (!listing)
		return op_fail_memory(err);
	listing->pmu = pmu;
	listing->text = text;
	listing->classes = classes;
	op_pmu_defaults(pmu, &listing->config);
	const int result = add_all(listing);

	if (result < 0)
		return op_fail_system(err, -result, "cannot list the events");
	return text->failed ? op_fail_memory(err) : 0;
}
