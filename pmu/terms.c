/* The terms of PMU/TERMS/, placed by the device's format files. */
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/parse.h"
#include "pmu/event.h"

struct search {
	const char *wanted;
	char found[OP_DEVICE_LINE_MAX];
};

static int match_name(void *context, const char *name)
{
	struct search *search = context;

	if (strcasecmp(name, search->wanted) != 0)
		return 0;
	snprintf(search->found, sizeof(search->found), "%s", name);
	return 1;
}

/* Finds how a file of the device is really spelled. */
static int find_file(const struct op_pmu *pmu, const struct op_device *device, const char *folder,
                     struct search *search)
{
	const int result = op_device_each(pmu, device, folder, match_name, search);

	return result ? MIN(result, 0) : -ENOENT;
}

static int find_field(const struct op_pmu *pmu, const struct op_device *device, const char *term,
                      struct op_field *field)
{
	static const char *const words[] = { "config", "config1", "config2", NULL };
	const int word = op_parse_keyword(term, words, NULL);
	struct search search = { .wanted = term };

	if (word >= 0) {
		*field = (struct op_field){ .word = (uint32_t)word, .mask = UINT64_MAX };
		return 0;
	}
	const int result = find_file(pmu, device, "format", &search);

	return result < 0 ? result : op_device_field(pmu, device, search.found, field);
}

/* Applies NAME or NAME=VALUE, and cuts it after NAME. -ENOENT if there is no such field. */
static int apply_field(const struct op_pmu *pmu, char *term, struct op_parsed_event *event,
                       struct op_error *err)
{
	char *equals = strchr(term, '=');
	struct op_field field;
	uint64_t value = 1;

	if (equals)
		*equals = '\0';
	int result = find_field(pmu, &event->device, term, &field);

	if (result < 0)
		return op_fail_system(err, -result, "cannot use the term '%.60s' of %s", term,
		                      event->device.name);
	if (equals && (result = op_parse_number(equals + 1, 0, UINT64_MAX, &value, err)) < 0) {
		op_error_prefix(err, "%.60s", term);
		return result;
	}
	if (!op_field_set(field, value, &event->attr))
		return op_fail(err, ERANGE, "%.60s is too large; write at most 0x%" PRIx64, term,
		               (UINT64_C(1) << __builtin_popcountll(field.mask)) - 1);
	event->sets_config1 |= field.word == 1;
	return 0;
}

int op_alias_apply(const struct op_pmu *pmu, const char *name, struct op_parsed_event *event,
                   struct op_error *err)
{
	const bool sets_config1 = event->sets_config1;
	struct search search = { .wanted = name };
	char line[OP_DEVICE_LINE_MAX];
	/*
	 * Files with a dot, such as energy-pkg.scale, describe an event, and are not events
	 * themselves.
	 */
	int result =
		strchr(name, '.') ? -ENOENT : find_file(pmu, &event->device, "events", &search);

	if (result == 0)
		result = op_device_read(pmu, &event->device, "events", search.found, line);
	if (result < 0)
		return op_fail_system(err, -result, "cannot read the event '%.60s' of %s", name,
		                      event->device.name);
	for (char *list = line, *term; result == 0 && (term = op_next_item(&list));)
		if (!strchr(term, '?')) /* a parameter that the user is to give */
			result = apply_field(pmu, term, event, err);
	event->sets_config1 = sets_config1;
	event->is_memory |= !strcasecmp(name, "mem-loads") || !strcasecmp(name, "mem-stores");
	return result;
}

/*
 * Applies one of perf's names, as in cpu_core/cycles/; -ENOENT if `term` is none. A generic event
 * has no fields, so beside other terms it needs the code that the kernel lists for it.
 */
static int apply_perf_name(const struct op_pmu *pmu, const char *term, bool is_alone,
                           struct op_parsed_event *event, struct op_error *err)
{
	struct op_perf_name name;

	if (event->class != OP_EVENT_HARDWARE || !op_perf_name_find(term, &name) ||
	    name.class != OP_EVENT_HARDWARE)
		return -ENOENT;
	if (is_alone) {
		event->attr.type = name.type;
		event->attr.config = name.config;
		return 0;
	}
	const char *file = name.type == PERF_TYPE_HARDWARE ? op_generic_file(name.config) : "";
	const int result = op_alias_apply(pmu, file, event, err);

	if (result == -ENOENT)
		return op_fail(err, EINVAL,
		               "%s takes no other terms; write it alone, or use its raw code",
		               term);
	return result;
}

static int fail_unknown(const struct op_pmu *pmu, const struct op_device *device, const char *term,
                        struct op_error *err)
{
	static const char *const rates[] = { "period", "freq", NULL };
	struct op_nearest nearest = { .wanted = term };
	char advice[OP_DEVICE_LINE_MAX];

	if (op_parse_keyword(term, rates, NULL) >= 0)
		return op_fail(err, EINVAL, "%s is no part of an event here; write it to count",
		               term);
	/* Suggestions are best effort: a directory that cannot be read offers none. */
	op_device_each(pmu, device, "format", op_nearest_offer, &nearest);
	op_device_each(pmu, device, "events", op_nearest_offer, &nearest);
	snprintf(advice, sizeof(advice), "%s has no such field or event", device->name);
	return op_nearest_fail(&nearest, "term", advice, err);
}

int op_terms_apply(const struct op_pmu *pmu, char *terms, struct op_parsed_event *event,
                   struct op_error *err)
{
	const bool is_alone = !strpbrk(terms, ", \t");

	for (char *term; (term = op_next_item(&terms));) {
		const bool has_value = strchr(term, '=');
		int result = apply_field(pmu, term, event, err);

		if (result == -ENOENT && !has_value)
			result = op_alias_apply(pmu, term, event, err);
		if (result == -ENOENT && !has_value)
			result = apply_perf_name(pmu, term, is_alone, event, err);
		if (result == -ENOENT)
			return fail_unknown(pmu, &event->device, term, err);
		if (result < 0)
			return result;
	}
	return 0;
}
