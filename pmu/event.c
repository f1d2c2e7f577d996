/* Tells the spellings of an event apart, and hands each to its parser. */
#include "pmu/event.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "base/parse.h"
#include "pmu/model.h"
#include "pmu/pfm.h"

#define BREAKPOINT "mem:"
#define UPROBE "uprobe:"

static bool starts_in_any_case(const char *text, const char *prefix)
{
	return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_raw(const char *spelling)
{
	const char *digits = spelling + (starts_in_any_case(spelling, "r0x") ? 3 : 1);

	return starts_in_any_case(spelling, "r") && digits[0] &&
	       !digits[strspn(digits, "0123456789abcdefABCDEF")];
}

static bool is_number(const char *spelling)
{
	/* Some tracepoints start with a digit, as 9p:9p_client_req does. */
	return (isdigit((uint8_t)spelling[0]) || spelling[0] == '-') && !strchr(spelling, ':');
}

static bool is_memory_name(const char *spelling)
{
	return !strcasecmp(spelling, "mem-loads") || !strcasecmp(spelling, "mem-stores");
}

/* Parses perf's modifiers u, k, p and P. Returns false, changing nothing, for any other letter. */
static bool take_modifiers(const char *letters, struct op_parsed_event *event)
{
	uint64_t level = 0;

	for (const char *at = letters; *at; at++)
		level += *at == 'p';
	if (letters[strspn(letters, "ukpP")] || level >= OP_PRECISE_MAX)
		return false;
	event->precise = strchr(letters, 'P') ? OP_PRECISE_MAX : level;
	event->no_kernel = strchr(letters, 'u') && !strchr(letters, 'k');
	event->no_user = strchr(letters, 'k') && !strchr(letters, 'u');
	return true;
}

/*
 * Strips the modifiers from names such as cycles:u; libpfm4 parses those of its own names. Returns
 * false if such an event is followed by something else.
 */
static bool cut_modifiers(char *spelling, struct op_parsed_event *event)
{
	char *colon = strchr(spelling, ':');
	struct op_perf_name name;
	uint64_t number;

	if (!colon || !colon[1])
		return true;
	*colon = '\0';
	const bool is_ours = op_parse_number(spelling, 0, UINT64_MAX, &number, NULL) == 0 ||
	                     is_raw(spelling) || is_memory_name(spelling) ||
	                     op_perf_name_find(spelling, &name);

	if (is_ours && take_modifiers(colon + 1, event))
		return true;
	*colon = ':';
	return !is_ours;
}

static bool is_core_name(const struct op_pmu *pmu, const char *name, size_t length)
{
	for (uint32_t i = 0; i < pmu->core_count; i++)
		if (!strncasecmp(pmu->cores[i].name, name, length) && !pmu->cores[i].name[length])
			return true;
	return length == strlen("cpu") && starts_in_any_case(name, "cpu");
}

/* Confined instances may use only what this classifies as hardware or software. */
static enum op_event_class classify(const struct op_pmu *pmu, const char *spelling)
{
	const size_t head = strcspn(spelling, ":/");
	struct op_perf_name name;

	if (starts_in_any_case(spelling, BREAKPOINT))
		return OP_EVENT_BREAKPOINT;
	if (starts_in_any_case(spelling, UPROBE))
		return OP_EVENT_UPROBE;
	if (spelling[head] == '/' && is_core_name(pmu, spelling, head))
		return OP_EVENT_HARDWARE;
	if (starts_in_any_case(spelling, "ibs_op/") || starts_in_any_case(spelling, "ibs_fetch/"))
		return OP_EVENT_IBS;
	if (spelling[head] == '/' || strstr(spelling, "::"))
		return OP_EVENT_OTHER_PMU;
	if (op_perf_name_find(spelling, &name))
		return name.class;
	for (size_t i = 0; i < head; i++)
		if (isupper((uint8_t)spelling[i]))
			return OP_EVENT_HARDWARE;
	return spelling[head] ? OP_EVENT_TRACEPOINT : OP_EVENT_HARDWARE;
}

enum op_event_class op_pmu_classify(const struct op_pmu *pmu, const char *event)
{
	char spelling[OP_EVENT_NAME_MAX];
	struct op_parsed_event modifiers;

	snprintf(spelling, sizeof(spelling), "%s", event);
	cut_modifiers(spelling, &modifiers);
	return classify(pmu, spelling);
}

static int find_device(const struct op_pmu *pmu, char *name, struct op_parsed_event *event,
                       struct op_error *err)
{
	static const char *const own_spelling[] = { "software", "tracepoint", "breakpoint",
		                                    "uprobe",   "kprobe",     NULL };
	struct op_nearest nearest = { .wanted = name };

	if (event->class == OP_EVENT_HARDWARE) {
		if (strcasecmp(name, "cpu") == 0 || strcasecmp(name, event->device.name) == 0)
			return 0;
		return op_fail(err, ENODEV, "%s is another type of core", name);
	}
	for (char *at = name; *at; at++)
		*at = (char)tolower((uint8_t)*at);
	/* The config words of some of these are pointers into the daemon. */
	if (op_parse_keyword(name, own_spelling, NULL) >= 0)
		return op_fail(err, EINVAL, "%s events are not written with terms; see events",
		               name);
	const int result = op_pmu_find_device(pmu, name, &event->device);

	if (result != -ENOENT)
		return result < 0 ? op_fail_system(err, -result, "cannot read the PMU %s", name)
		                  : 0;
	if (event->class == OP_EVENT_IBS)
		return op_fail(err, EOPNOTSUPP, "this machine has no IBS; use cpu-clock or cycles");
	op_nearest_offer(&nearest, "cpu");
	op_each_device(pmu, op_nearest_offer, &nearest);
	return op_nearest_fail(&nearest, "PMU", "see /sys/bus/event_source/devices", err);
}

static int parse_terms(const struct op_pmu *pmu, char *spelling, struct op_parsed_event *event,
                       struct op_error *err)
{
	char *terms = strchr(spelling, '/');
	char *end = strchr(terms + 1, '/');

	if (!end || !take_modifiers(end + 1 + (end[1] == ':'), event))
		return op_fail(
			err, EINVAL,
			"write PMU/TERMS/, such as cpu/event=0xc0,inv,cmask=16/, with nothing "
			"after it but u, k, p or P");
	*terms++ = '\0';
	*end = '\0';
	const int result = find_device(pmu, spelling, event, err);

	event->attr.type = event->device.type;
	return result < 0 ? result : op_terms_apply(pmu, terms, event, err);
}

static int parse_number(char *spelling, struct op_parsed_event *event, struct op_error *err)
{
	char hex[OP_EVENT_NAME_MAX + 2];
	uint64_t number;

	event->is_number = is_number(spelling);
	snprintf(hex, sizeof(hex), "%s%s", starts_in_any_case(spelling, "r0x") ? "" : "0x",
	         spelling + 1);
	const int result =
		op_parse_number(event->is_number ? spelling : hex, 0, UINT64_MAX, &number, err);

	if (result == 0)
		event->attr.config = number;
	return result;
}

static void take_name(const struct op_perf_name *name, struct op_parsed_event *event)
{
	event->attr.type = name->type;
	event->attr.config = name->config;
	event->kernel_only = name->class == OP_EVENT_SOFTWARE &&
	                     (name->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
	                      name->config == PERF_COUNT_SW_CPU_MIGRATIONS ||
	                      name->config == PERF_COUNT_SW_CGROUP_SWITCHES);
}

/* Suggestions are best effort: a list that cannot be read offers none. */
static void find_nearest(const struct op_pmu *pmu, const struct op_device *core,
                         struct op_nearest *nearest)
{
	struct op_perf_name name;

	for (size_t i = 0; op_perf_name_at(i, &name); i++) {
		op_nearest_offer(nearest, name.name);
		if (name.alias)
			op_nearest_offer(nearest, name.alias);
	}
	op_nearest_offer(nearest, "mem-loads");
	op_nearest_offer(nearest, "mem-stores");
	op_device_each(pmu, core, "events", op_nearest_offer, nearest);
	if (classify(pmu, nearest->wanted) == OP_EVENT_TRACEPOINT)
		op_each_tracepoint(pmu, op_nearest_offer, nearest);
	if (!nearest->best[0])
		op_pfm_offer(pmu, nearest);
}

/* A name that only tracefs, sysfs or libpfm4 can know. */
static int look_up(const struct op_pmu *pmu, const char *spelling, struct op_parsed_event *event,
                   struct op_error *err)
{
	struct op_nearest nearest = { .wanted = spelling };

	/* Of a list, libpfm4 would take the first and drop the rest. */
	if (strpbrk(spelling, ", *?"))
		return op_fail(
			err, EINVAL,
			"a counter takes one event, not a list or a pattern; write each to a "
			"counter of its own");
	int result = event->class == OP_EVENT_TRACEPOINT
	                     ? op_tracepoint_parse(pmu, spelling, event, err)
	                     : op_alias_apply(pmu, spelling, event, err);

	if (result == -ENOENT && is_memory_name(spelling))
		return op_fail(err, EOPNOTSUPP, "this CPU has no %s; use %s", spelling,
		               pmu->features & OP_PMU_IBS_OP ? "ibs_op/"
		                                             : "page-faults with precise 1");
	if (result == -ENOENT || result == -EACCES || result == -EOPNOTSUPP) {
		const int from_pfm = op_pfm_parse(pmu, spelling, event, err);

		result = from_pfm == -ENOENT ? result : from_pfm;
	}
	if (result != -ENOENT && result != -EINVAL)
		return result;
	find_nearest(pmu, &event->device, &nearest);
	if (result == -EINVAL && (!nearest.best[0] || nearest.distance == 0))
		return result;
	return op_nearest_fail(&nearest, "event", "the file events lists those that work here",
	                       err);
}

int op_event_parse(const struct op_pmu *pmu, const struct op_device *core, const char *spelling,
                   struct op_parsed_event *event, struct op_error *err)
{
	char text[OP_EVENT_NAME_MAX];
	struct op_perf_name name;

	*event = (struct op_parsed_event){ .device = *core, .attr.type = core->type };
	if (!spelling[0] || strlen(spelling) >= sizeof(text))
		return op_fail(err, EINVAL, "write an event of 1 to %zu bytes, such as cpu-clock",
		               sizeof(text) - 1);
	memcpy(text, spelling, strlen(spelling) + 1);
	/* libpfm4 has a CYCLES of its own on some CPUs, and a tracepoint may be called anything. */
	const bool has_odd_modifiers = !cut_modifiers(text, event);

	event->class = classify(pmu, text);
	if (event->class == OP_EVENT_BREAKPOINT)
		return op_breakpoint_parse(text + strlen(BREAKPOINT), event, err);
	if (event->class == OP_EVENT_UPROBE)
		return op_uprobe_parse(pmu, text + strlen(UPROBE), event, err);
	if (text[strcspn(text, ":/")] == '/')
		return parse_terms(pmu, text, event, err);
	if (is_number(text) || is_raw(text))
		return parse_number(text, event, err);
	if (op_perf_name_find(text, &name)) {
		take_name(&name, event);
		return 0;
	}
	const int result = look_up(pmu, text, event, err);

	if (result == -EINVAL && has_odd_modifiers)
		return op_fail(err, EINVAL, "unknown modifier; write u, k, p, pp, ppp or P");
	return result;
}

int op_pmu_check_event(struct op_pmu *pmu, const char *event, struct op_error *err)
{
	struct op_parsed_event parsed;
	int result = -EINVAL;

	for (uint32_t i = 0; i < pmu->core_count; i++) {
		struct op_error cause = { 0 };
		const int code = op_event_parse(pmu, &pmu->cores[i], event, &parsed, &cause);

		if (code == 0 || code == -EOPNOTSUPP || code == -EACCES)
			return 0;
		if (i == 0 || result == -ENODEV)
			result = op_fail(err, -code, "%s", cause.text);
	}
	return result;
}
