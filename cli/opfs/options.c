#include "cli/opfs/options.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/parse.h"
#include "cli/opfs/files.h"

static int add_setting(struct opfs_options *options, char *text, struct op_error *err)
{
	struct op_setting setting;

	if (options->setting_count == OPFS_SETTINGS_MAX)
		return op_fail(err, E2BIG, "--set may be given at most %d times",
		               OPFS_SETTINGS_MAX);
	if (op_setting_parse(text, &setting, err) < 0) {
		op_error_prefix(err, "--set");
		return -EINVAL;
	}
	if (strcmp(setting.path, "enable") == 0)
		return op_fail(err, EINVAL, "--set: leave enable out; opfs starts the run");
	options->settings[options->setting_count++] = setting;
	return 0;
}

/* A second list would silently replace the first. */
static int take_once(const char **field, const char *value, const char *name, struct op_error *err)
{
	if (*field)
		return op_fail(err, EINVAL, "%s is given twice; give it once", name);
	*field = value;
	return 0;
}

int opfs_options_take(struct opfs_options *options, int option, char *value, struct op_error *err)
{
	switch (option) {
	case 'a':
		options->everything = true;
		return 0;
	case 'b':
	case 'j':
		return take_once(&options->branches, option == 'b' ? "any" : value, "-b or -j",
		                 err);
	case OPFS_OPTION_FILTER:
		return opfs_events_filter(options, value, err);
	case 'c':
		return take_once(&options->count, value, "-c", err);
	case 'C':
		return take_once(&options->cpus, value, "-C", err);
	case 'd':
		return take_once(&options->duration, value, "-d", err);
	case 'e':
		return opfs_events_add(options, value, err);
	case 'F':
		return take_once(&options->frequency, value, "-F", err);
	case 'G':
		return take_once(&options->cgroup, value, "--cgroup", err);
	case 'p':
		return take_once(&options->pids, value, "-p (which takes a list, such as 12,34)",
		                 err);
	case OPFS_OPTION_CALL_GRAPH:
		options->unwinder = strsep(&value, ",");
		options->stack_bytes = value;
		return 0;
	case OPFS_OPTION_CHILDREN:
		return take_once(&options->children, value, "--children", err);
	case OPFS_OPTION_DEPTH:
		return take_once(&options->depth, value, "--depth", err);
	case OPFS_OPTION_MOUNT:
		return take_once(&options->mount, value, "--mount", err);
	case OPFS_OPTION_SET:
		return add_setting(options, value, err);
	default: /* -g too, which asks for what is done anyway */
		return 0;
	}
}

int opfs_options_check(const struct opfs_options *options, struct op_error *err)
{
	uint64_t number;

	if (options->count && options->frequency)
		return op_fail(err, EINVAL, "give -c or -F, not both");
	if (options->everything && options->pids)
		return op_fail(err, EINVAL, "give -a or -p, not both");
	if (options->children && !options->pids && (options->everything || options->cgroup))
		return op_fail(err, EINVAL,
		               "--children goes with -p or a command, not with -a or --cgroup");
	if (options->frequency &&
	    op_parse_number(options->frequency, 1, UINT32_MAX, &number, err) < 0) {
		op_error_prefix(err, "-F %s", options->frequency);
		return -EINVAL;
	}
	if (options->duration && op_parse_seconds(options->duration, &number, err) < 0) {
		op_error_prefix(err, "-d %s", options->duration);
		return -EINVAL;
	}
	if (options->duration && !number)
		return op_fail(err, EINVAL,
		               "-d must be above 0; leave it out to run until stopped");
	return 0;
}

/* Returns 0 for a process that has none, or has gone. */
static long parent_of(long pid)
{
	AUTO_TEXT struct op_text status = { 0 };

	op_read_file(AT_FDCWD, OPFS_PATH("/proc/%ld/status", pid), MIB, &status);
	return strtol(op_after(op_text_string(&status), "\nPPid:"), NULL, 10);
}

static bool lists_an_ancestor(const char *pids)
{
	for (long ancestor = getppid(); ancestor; ancestor = parent_of(ancestor)) {
		AUTO_FREE char *copy = strdup(pids);

		for (char *rest = copy, *pid; copy && (pid = op_next_item(&rest));)
			if (access(OPFS_PATH("/proc/%ld/task/%ld", ancestor, strtol(pid, NULL, 10)),
			           F_OK) == 0)
				return true;
	}
	return false;
}

/* As a child of its own target, opfs would wait for a run that it keeps going itself. */
static int set_one(int dir, const struct op_setting *setting, struct op_error *err)
{
	AUTO_TEXT struct op_text value = { 0 };

	if (strcmp(setting->path, "pids") != 0 || !lists_an_ancestor(setting->value))
		return opfs_set(dir, setting->path, setting->value, err);
	op_text_printf(&value, "%s -self", setting->value);
	return value.failed ? op_fail_memory(err)
	                    : opfs_set(dir, setting->path, op_text_string(&value), err);
}

static int set_all(int dir, const struct op_setting *settings, size_t count, struct op_error *err)
{
	int result = 0;

	for (size_t i = 0; i < count && result == 0; i++)
		if (settings[i].value)
			result = set_one(dir, &settings[i], err);
	return result;
}

int opfs_options_apply(const struct opfs_options *options, int dir, struct op_error *err)
{
	const char *count =
		options->frequency ? OPFS_PATH("%shz", options->frequency) : options->count;
	/* The kernel's own walk stops at 127, unless its sysctl was raised. */
	const bool by_kernel = options->unwinder && strcasecmp(options->unwinder, "fp") == 0;
	const char *depth = by_kernel ? "127" : OPFS_DEFAULT_DEPTH;
	const struct op_setting settings[] = {
		{ "buffer_size", "0" },
		{ "backtrace_depth", options->depth ? options->depth : depth },
		{ "backtrace_mode", options->unwinder },
		{ "backtrace_bytes", options->stack_bytes },
		{ "pids", options->pids },
		{ "children", options->children },
		{ "cgroup", options->cgroup },
		{ "cpus", options->cpus },
		{ "duration", options->duration },
	};
	int result = set_all(dir, settings, ARRAY_SIZE(settings), err);

	for (uint32_t i = 0; i < MAX(options->event_count, 1) && result == 0; i++)
		result = opfs_events_apply(options, i, count, dir, err);
	return result < 0 ? result : set_all(dir, options->settings, options->setting_count, err);
}

/* A counter's files are in its folder, and `config` writes any file. */
static bool may_set_counters(const struct opfs_options *options)
{
	for (size_t i = 0; i < options->setting_count; i++)
		if (strchr(options->settings[i].path, '/') ||
		    !strcmp(options->settings[i].path, "config"))
			return true;
	return false;
}

int opfs_options_sampling(const struct opfs_options *options, int dir, struct op_error *err)
{
	const uint32_t end =
		may_set_counters(options) ? OP_NUMBERED_COUNTERS : MAX(options->event_count, 1);
	int counters = 0;

	for (uint32_t i = 0; i < end; i++) {
		int idle = opfs_holds(dir, OPFS_PATH("%u/enabled", i), "0", err);

		if (idle == 0)
			idle = opfs_holds(dir, OPFS_PATH("%u/count", i), "0", err);
		if (idle < 0)
			return idle;
		counters |= !idle << i;
	}
	return counters;
}
