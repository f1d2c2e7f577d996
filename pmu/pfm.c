#include "pmu/pfm.h"

#include <dlfcn.h>
#include <perfmon/pfmlib.h>
#include <stdio.h>
#include <strings.h>

#include "pmu/model.h"

enum {
	DEFAULT_LDLAT = 3 /* the threshold that libpfm4 gives a load latency event without one */
};

/* pfm_perf_encode_arg_t, whose own header brings a second copy of linux/perf_event.h. */
struct encoding {
	struct perf_event_attr *attr;
	char **full_name;
	size_t size;
	int index;
	int cpu;
	int flags;
	int padding;
};

#define FUNCTION(name) __typeof__(&pfm_##name) name

/* libpfm4's state is global and it is not thread-safe, so this is global too, under its lock. */
static struct {
	pthread_mutex_t lock;
	bool ready;
	FUNCTION(initialize);
	FUNCTION(strerror);
	FUNCTION(get_pmu_info);
	FUNCTION(get_event_next);
	FUNCTION(get_event_info);
	FUNCTION(get_event_attr_info);
	FUNCTION(get_os_event_encoding);
} pfm = { .lock = PTHREAD_MUTEX_INITIALIZER };

#define BIND(library, name) (pfm.name = (__typeof__(pfm.name))dlsym(library, "pfm_" #name))

static bool load(void)
{
	if (pfm.ready)
		return true;
	void *library = dlopen("libpfm.so.4", RTLD_NOW | RTLD_LOCAL);

	pfm.ready = library && BIND(library, initialize) && BIND(library, strerror) &&
	            BIND(library, get_pmu_info) && BIND(library, get_event_next) &&
	            BIND(library, get_event_info) && BIND(library, get_event_attr_info) &&
	            BIND(library, get_os_event_encoding) && pfm.initialize() == PFM_SUCCESS;
	if (library && !pfm.ready)
		dlclose(library);
	return pfm.ready;
}

int op_pfm_allow_other_models(struct op_error *err)
{
	return setenv("LIBPFM_ENCODE_INACTIVE", "1", 1) < 0 ? op_fail_memory(err) : 0;
}

/* Steps to the next table that describes the CPU that `pmu` encodes for. Start from 0. */
static bool next_table(const struct op_pmu *pmu, int *at, pfm_pmu_info_t *table)
{
	/* The library may be newer than its header, and have more tables. */
	while (++*at < 2 * PFM_PMU_MAX) {
		*table = (pfm_pmu_info_t){ .size = sizeof(*table) };
		if (pfm.get_pmu_info((pfm_pmu_t)*at, table) == PFM_SUCCESS &&
		    table->type != PFM_PMU_TYPE_OS_GENERIC &&
		    (op_pmu_is_named(pmu) ? strcmp(table->name, pmu->name) == 0
		                          : table->is_present))
			return true;
	}
	return false;
}

static int encode(const pfm_pmu_info_t *table, const char *name, struct perf_event_attr *attr)
{
	char full_name[2 * OP_EVENT_NAME_MAX];
	struct encoding encoding = { .attr = attr, .size = sizeof(encoding) };

	*attr = (struct perf_event_attr){ .size = sizeof(*attr) };
	snprintf(full_name, sizeof(full_name), "%s::%s", table->name, name);
	return pfm.get_os_event_encoding(full_name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT_EXT,
	                                 &encoding);
}

/* Among several types of core, an encoding is one type's, unless the architecture defines it. */
static bool suits_core(const struct op_pmu *pmu, const struct perf_event_attr *attr,
                       const struct op_device *core)
{
	const uint64_t common_arm_events = 0x40;

	return pmu->core_count == 1 || attr->type == core->type ||
	       (strncmp(core->name, "arm", 3) == 0 && attr->config < common_arm_events);
}

struct device_search {
	const struct op_pmu *pmu;
	struct op_parsed_event *event;
};

static int match_type(void *context, const char *name)
{
	const struct device_search *search = context;
	const int result = op_device_find(search->pmu, name, &search->event->device);

	return result < 0 ? result : search->event->device.type == search->event->attr.type;
}

static int take_encoding(const struct op_pmu *pmu, const pfm_pmu_info_t *table, const char *name,
                         const struct perf_event_attr *attr, struct op_parsed_event *event,
                         struct op_error *err)
{
	struct device_search search = { pmu, event };

	if (attr->sample_period)
		return op_fail(err, EINVAL,
		               "a period or rate is no part of an event here; write it to count");
	if (attr->pinned || attr->exclusive || attr->exclude_host || strcasestr(name, ":cpu="))
		return op_fail(err, EINVAL,
		               "of libpfm4's modifiers for perf_event, only u, k and precise apply "
		               "here; drop the others");
	event->attr.type = table->type == PFM_PMU_TYPE_CORE ? event->device.type : attr->type;
	event->attr.config = attr->config;
	event->attr.config1 = attr->config1;
	event->attr.config2 = attr->config2;
	event->sets_config1 =
		attr->config1 && (attr->config1 != DEFAULT_LDLAT || strcasestr(name, "ldlat="));
	event->precise = attr->precise_ip;
	event->no_user = attr->exclude_user;
	event->no_kernel = attr->exclude_kernel;
	event->class = table->type == PFM_PMU_TYPE_CORE ? OP_EVENT_HARDWARE : OP_EVENT_OTHER_PMU;
	if (event->class == OP_EVENT_OTHER_PMU && op_each_device(pmu, match_type, &search) <= 0)
		return op_fail(err, EOPNOTSUPP, "the kernel has no driver for %s", table->name);
	return 0;
}

int op_pfm_parse(const struct op_pmu *pmu, const char *spelling, struct op_parsed_event *event,
                 struct op_error *err)
{
	const char *colons = strstr(spelling, "::");
	const char *name = colons ? colons + 2 : spelling;
	const int prefix = colons ? (int)(colons - spelling) : 0;
	const bool may_be_tracepoint = event->class == OP_EVENT_TRACEPOINT;
	bool has_table = false;
	int result = -ENOENT;
	pfm_pmu_info_t table;
	struct perf_event_attr attr;

	LOCKED(&pfm.lock);
	if (!load())
		return may_be_tracepoint ? -ENOENT
		                         : op_fail(err, EINVAL,
		                                   "unknown event '%.100s'; for a CPU's own event "
		                                   "names, install libpfm4",
		                                   spelling);
	for (int at = 0; next_table(pmu, &at, &table);) {
		if (colons ? strncasecmp(table.name, spelling, (size_t)prefix) != 0 ||
		                     table.name[prefix]
		           : table.type != PFM_PMU_TYPE_CORE)
			continue;
		const int code = encode(&table, name, &attr);

		has_table = true;
		if (code == PFM_SUCCESS &&
		    (table.type != PFM_PMU_TYPE_CORE || suits_core(pmu, &attr, &event->device)))
			return take_encoding(pmu, &table, name, &attr, event, err);
		if (code == PFM_SUCCESS)
			result = op_fail(err, ENODEV, "%s has no such event", event->device.name);
		else if (code == PFM_ERR_NOMEM)
			return op_fail_memory(err);
		else if (code != PFM_ERR_NOTFOUND && result == -ENOENT)
			result = op_fail(err, EINVAL, "libpfm4 refuses '%.100s': %s; see events",
			                 name, pfm.strerror(code));
	}
	if (!has_table && !may_be_tracepoint && op_pmu_is_named(pmu) && !colons)
		return op_fail(err, EINVAL,
		               "unknown event '%.100s'; this libpfm4 has no names for %s, so write "
		               "a raw code",
		               spelling, pmu->name);
	if (colons && !has_table)
		return op_fail(err, EINVAL,
		               "'%.*s' is not this CPU; to encode for another, mount with -o pmu=",
		               MIN(prefix, 60), spelling);
	return result;
}

static int visit_masks(const pfm_event_info_t *event, op_visit_event *visit, void *context)
{
	char name[OP_DEVICE_LINE_MAX];
	bool has_masks = false;
	bool has_default = false;
	int result = 0;

	for (int i = 0; !result && i < event->nattrs; i++) {
		pfm_event_attr_info_t mask = { .size = sizeof(mask) };

		if (pfm.get_event_attr_info(event->idx, i, PFM_OS_NONE, &mask) != PFM_SUCCESS ||
		    mask.type != PFM_ATTR_UMASK)
			continue;
		has_masks = true;
		has_default |= mask.is_dfl;
		snprintf(name, sizeof(name), "%s:%s", event->name, mask.name);
		result = visit(context, name, mask.desc);
	}
	return result || (has_masks && !has_default) ? result
	                                             : visit(context, event->name, event->desc);
}

/* Passes on only what encodes: some masks need another beside them. */
struct filter {
	const pfm_pmu_info_t *table;
	op_visit_event *visit;
	void *context;
};

static int visit_if_whole(void *context, const char *name, const char *description)
{
	const struct filter *filter = context;
	struct perf_event_attr attr;

	if (encode(filter->table, name, &attr) != PFM_SUCCESS)
		return 0;
	return filter->visit(filter->context, name, description ? description : "");
}

/* `table` holds the one being walked. */
static int walk(const struct op_pmu *pmu, pfm_pmu_info_t *table, op_visit_event *visit,
                void *context)
{
	int result = 0;

	LOCKED(&pfm.lock);
	if (!load())
		return 0;
	for (int at = 0; !result && next_table(pmu, &at, table);) {
		if (table->type != PFM_PMU_TYPE_CORE)
			continue;
		for (int i = table->first_event; !result && i >= 0; i = pfm.get_event_next(i)) {
			pfm_event_info_t event = { .size = sizeof(event) };

			if (pfm.get_event_info(i, PFM_OS_NONE, &event) == PFM_SUCCESS)
				result = visit_masks(&event, visit, context);
		}
	}
	return result;
}

int op_pfm_each(const struct op_pmu *pmu, op_visit_event *visit, void *context)
{
	pfm_pmu_info_t table;
	struct filter filter = { &table, visit, context };

	return walk(pmu, &table, visit_if_whole, &filter);
}

static int offer(void *nearest, const char *name, UNUSED const char *description)
{
	return op_nearest_offer(nearest, name);
}

void op_pfm_offer(const struct op_pmu *pmu, struct op_nearest *nearest)
{
	pfm_pmu_info_t table;

	walk(pmu, &table, offer, nearest);
}
