/* The lists of -e, with perf's groups and modifiers, and the counters that they become. */
#include "base/parse.h"
#include "base/ratios.h"
#include "cli/opfs/files.h"
#include "cli/opfs/options.h"

#define MODIFIERS "ukpPS"

/* Where the first event of a list ends. Commas are part of `pmu/a=1,b=2/` and of a uprobe. */
static char *event_end(char *list)
{
	char *at = list + strcspn(list, ",:/");

	if (op_starts_with(list, "uprobe:"))
		return strchrnul(list, '\0');
	if (*at == '/')
		at = strchrnul(at + 1, '/');
	return strchrnul(at, ',');
}

/* Cuts the first event off a list, which becomes NULL after the last. */
static int add_event(struct opfs_options *options, char **list, struct op_error *err)
{
	char *event = *list;
	char *end = event_end(event);

	*list = *end ? end + 1 : NULL;
	*end = '\0';
	if (options->event_count == OP_NUMBERED_COUNTERS)
		return op_fail(err, E2BIG, "at most %d events fit in one run",
		               OP_NUMBERED_COUNTERS);
	options->events[options->event_count++] = op_trim(event);
	return 0;
}

/* The same for {a,b} or {a,b}:MODIFIERS. */
static int add_group(struct opfs_options *options, char **list, struct op_error *err)
{
	const uint32_t leader = options->event_count;
	char *members = *list + 1;
	char *close = members + strcspn(members, "{}");
	int result = 0;

	if (*close != '}')
		return op_fail(err, EINVAL, "-e: a group is written '{a,b}', and holds no other");
	*close = '\0';
	*list = close + 1;
	const char *after = op_trim(strsep(list, ","));

	if (*after && (*after != ':' || after[1 + strspn(after + 1, MODIFIERS)]))
		return op_fail(
			err, EINVAL,
			"-e: '%.40s' follows a group; it takes the modifiers u, k, p, P and S",
			after);
	while (members && (result = add_event(options, &members, err)) == 0) {
		struct opfs_event_options *event = &options->of_events[options->event_count - 1];

		event->is_member = options->event_count - 1 > leader;
		event->leader = leader;
		event->group_modifiers = after;
	}
	options->has_groups = true;
	return result;
}

int opfs_events_add(struct opfs_options *options, char *list, struct op_error *err)
{
	int result = 0;

	options->last_list = options->event_count;
	while (list && result == 0) {
		list += strspn(list, " \t");
		result = (*list == '{' ? add_group : add_event)(options, &list, err);
	}
	return result;
}

int opfs_events_filter(struct opfs_options *options, const char *filter, struct op_error *err)
{
	if (!options->event_count)
		return op_fail(err, EINVAL,
		               "--filter follows the -e of the tracepoint that it is for");
	for (uint32_t i = options->last_list; i < options->event_count; i++) {
		if (options->of_events[i].filter)
			return op_fail(err, EINVAL, "--filter is given twice; join the two by &&");
		options->of_events[i].filter = filter;
	}
	return 0;
}

/* perf's letters for the modes and for precision, as in cycles:upp; "" if there are none. */
static const char *modifiers_of(const char *event)
{
	const char *colon = event ? strrchr(event, ':') : NULL;

	if (!colon || op_starts_with(event, "uprobe:") || colon[1 + strspn(colon + 1, MODIFIERS)])
		return "";
	return colon + 1;
}

static const char *precision_of(const char *modifiers, char digit[static 2])
{
	if (strchr(modifiers, 'P'))
		return "max";
	digit[0] = '0';
	for (; *modifiers && digit[0] < '9'; modifiers++)
		if (*modifiers == 'p')
			digit[0]++;
	return digit[0] == '0' ? NULL : digit;
}

int opfs_events_apply(const struct opfs_options *options, uint32_t counter, const char *count,
                      int dir, struct op_error *err)
{
	const char *event = options->events[counter];
	const struct opfs_event_options *more = &options->of_events[counter];
	const char *own = modifiers_of(event);
	const char *modifiers = OPFS_PATH("%.20s%.20s", own, more->group_modifiers ?: "");
	const bool kernel = strchr(modifiers, 'k');
	const bool user = strchr(modifiers, 'u');
	/* With S, only the leader samples. */
	const bool is_read =
		more->is_member && (strchr(modifiers, 'S') ||
	                            strchr(modifiers_of(options->events[more->leader]), 'S'));
	AUTO_FREE char *name = *own ? strndup(event, (size_t)(own - 1 - event)) : NULL;
	char digit[2] = "";
	int result = 0;

	if (*own && !name)
		return op_fail_memory(err);
	const struct op_setting settings[] = {
		{ "event", name ? name : event },
		{ "count", is_read ? "0" : count },
		{ "kernel", kernel ? "1" : (user ? "0" : NULL) },
		{ "user", kernel && !user ? "0" : NULL },
		{ "precise", is_read ? NULL : precision_of(modifiers, digit) },
		{ "leader", more->is_member ? OPFS_PATH("%u", more->leader) : NULL },
		{ "branches", is_read ? NULL : options->branches },
		{ "filter", more->filter },
		{ "enabled", "1" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings) && result == 0; i++)
		if (settings[i].value)
			result = opfs_set(dir, OPFS_PATH("%u/%s", counter, settings[i].path),
			                  settings[i].value, err);
	return result;
}

static bool have_ratio(const char *part, const char *whole)
{
	return strcmp(modifiers_of(part), modifiers_of(whole)) == 0 &&
	       op_ratio_between((struct op_event_id){ part, UINT32_MAX },
	                        (struct op_event_id){ whole, UINT32_MAX });
}

/* Returns 1 if the two can be counted together, 0 if not, or -errno. */
static int try_pair(int dir, uint32_t member, uint32_t leader, struct op_error *err)
{
	const char *path = OPFS_PATH("%u/leader", member);
	int result = opfs_set(dir, path, OPFS_PATH("%u", leader), err);

	if (result == 0)
		result = opfs_holds(dir, OPFS_PATH("%u/valid", member), "1", err);
	return result ? result : opfs_set(dir, path, "none", err);
}

/* Only pairs: a larger group may pass the kernel's check, and yet never get its counters. */
int opfs_events_group_ratios(const struct opfs_options *options, int dir, struct op_error *err)
{
	uint32_t paired = 0;

	for (uint32_t i = 0; i < options->setting_count; i++)
		if (strstr(options->settings[i].path, "leader"))
			return 0;
	for (uint32_t part = 0; part < options->event_count && !options->has_groups; part++) {
		for (uint32_t whole = 0; whole < options->event_count; whole++) {
			const uint32_t pair = 1U << part | 1U << whole;

			if (paired & pair ||
			    !have_ratio(options->events[part], options->events[whole]))
				continue;
			const int result = try_pair(dir, part, whole, err);

			if (result < 0)
				return result;
			paired |= result ? pair : 0;
		}
	}
	return 0;
}
