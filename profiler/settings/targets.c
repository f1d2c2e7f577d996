/* The settings that say what to profile: pids, cgroup and cpus; and what to confine it to. */
#include "profiler/settings/targets.h"

#include <fcntl.h>
#include <strings.h>

#include "base/file.h"
#include "base/parse.h"
#include "proc/cgroup.h"
#include "profiler/confine.h"
#include "profiler/settings/pids.h"

enum {
	MAX_LEVELS = 32
};

/* Takes `all` and `none` for any target, whose first field is its `all`. */
static bool parse_all_or_none(const struct op_setting_def *def, const char *value, bool *all)
{
	const bool is_all = strcasecmp(value, "all") == 0;

	if (!is_all && strcasecmp(value, "none") != 0) {
		*all = false;
		return false;
	}
	memset(all, 0, def->size);
	*all = is_all;
	return true;
}

static bool format_all_or_none(bool all, bool any, struct op_text *text)
{
	if (all || !any)
		op_text_add(text, all ? "all" : "none");
	return all || !any;
}

static int find_pid(const struct op_pid_view *view, const struct op_write *write, const char *item,
                    bool may_be_gone, struct op_pid *found, struct op_error *err)
{
	uint64_t number;

	if (op_parse_number(item + (*item == '-'), 1, INT32_MAX, &number, NULL) < 0)
		return op_fail(err, EINVAL,
		               "'%.40s' is not a pid; write the numbers of processes, or all",
		               item);
	const int result = op_pid_find(view, (uint32_t)number, found, err);

	if (result == -ESRCH && may_be_gone) {
		*found = (struct op_pid){ .shown = (uint32_t)number };
		return 0;
	}
	found->shown = op_is_confined(write->limits) ? (uint32_t)number : found->pid;
	return result;
}

static bool is_same_pid(const struct op_pid *a, const struct op_pid *b)
{
	return a->pid == b->pid && (a->pid || a->shown == b->shown);
}

static int add_pid(struct op_pids *pids, const struct op_pid_view *view,
                   const struct op_write *write, const char *item, struct op_error *err)
{
	struct op_pid found;
	const int result = find_pid(view, write, item, write->as_shown, &found, err);
	uint32_t at = 0;

	if (result < 0)
		return result;
	while (at < pids->count && !is_same_pid(&pids->items[at], &found))
		at++;
	if (at == OP_MAX_PIDS)
		return op_fail(err, E2BIG, "more than %d pids; use cgroup, or name their parent",
		               OP_MAX_PIDS);
	pids->items[at] = found;
	pids->count = MAX(pids->count, at + 1);
	return 0;
}

/* -self is shown as -PID, which means the same whoever writes it. */
static int leave_out(struct op_pids *pids, const struct op_pid_view *view,
                     const struct op_write *write, const char *item, struct op_error *err)
{
	struct op_pid found;

	const bool is_self = strcmp(item, "-self") == 0;
	const int result = is_self ? op_pid_of_writer(view, write, &found, err)
	                           : find_pid(view, write, item, true, &found, err);

	if (result < 0)
		return result;
	if (!pids->count && !is_self)
		return op_fail(err, EINVAL,
		               "'%.40s' leaves a process out; write its ancestor's pid first",
		               item);
	if (pids->client.pid != found.pid && op_pid_lives(&pids->client))
		return op_fail(err, E2BIG, "only one process can be left out");
	pids->client = found;
	return 0;
}

static int parse_pids(const struct op_setting_def *def, const struct op_write *write, void *field,
                      struct op_error *err)
{
	CLEANUP(op_pid_view_close) struct op_pid_view view = { 0 };
	struct op_pids *pids = field;
	char *list = write->value;

	if (!*list || parse_all_or_none(def, list, &pids->all))
		return 0;
	/* Unless the instance is confined, it shows the pids of the daemon's namespace. */
	int result = write->as_shown && !op_is_confined(write->limits)
	                     ? 0
	                     : op_pid_view_open(&view, write, err);

	for (const char *item; result == 0 && (item = op_next_item(&list));)
		result = (*item == '-' ? leave_out : add_pid)(pids, &view, write, item, err);
	for (uint32_t i = 0; result == 0 && pids->client.pid && i < pids->count; i++)
		if (pids->items[i].pid == pids->client.pid)
			result = op_fail(err, EINVAL, "%u is both listed and left out",
			                 pids->items[i].shown);
	return result;
}

static void format_pids(const struct op_setting_def *def UNUSED, const void *field,
                        struct op_text *text)
{
	const struct op_pids *pids = field;

	if (format_all_or_none(pids->all, pids->count, text))
		return;
	for (uint32_t i = 0; i < pids->count; i++)
		op_text_printf(text, "%s%u", i ? " " : "", pids->items[i].shown);
	if (pids->client.shown)
		op_text_printf(text, " -%u", pids->client.shown);
}

const struct op_setting_type op_setting_type_pids = {
	parse_pids,        format_pids,    "0123456789an=", .may_wait = true,
	.is_target = true, .may_go = true, .is_list = true,
};

static int parse_cpus(const struct op_setting_def *def, const struct op_write *write, void *field,
                      struct op_error *err)
{
	const struct op_machine *machine = write->machine;
	struct op_cpus *cpus = field;

	if (!*write->value || parse_all_or_none(def, write->value, &cpus->all))
		return 0;
	const int result = op_cpuset_parse(&cpus->set, write->value, err);

	for (uint32_t cpu = 0, end = op_cpuset_end(&cpus->set); result == 0 && cpu < end; cpu++)
		if (op_cpuset_has(&cpus->set, cpu) && !op_cpuset_has(&machine->cpus, cpu))
			return op_fail(err, ENODEV, "there is no CPU %u; write CPUs from 0 to %u",
			               cpu, machine->cpu_end - 1);
	return result;
}

static void format_cpus(const struct op_setting_def *def UNUSED, const void *field,
                        struct op_text *text)
{
	const struct op_cpus *cpus = field;

	if (!format_all_or_none(cpus->all, op_cpuset_count(&cpus->set), text))
		op_cpuset_format(&cpus->set, text);
}

const struct op_setting_type op_setting_type_cpus = {
	parse_cpus,       format_cpus,       "0123456789an",
	.may_wait = true, .is_target = true, .is_list = true,
};

int op_target_open_cgroup(const char *top, const char *path, struct op_error *err)
{
	AUTO_TEXT struct op_text full = { 0 };
	const int result = op_cgroup_root(&full, *top ? NULL : err);
	const int root_length = (int)full.size;

	if (result < 0)
		return *top ? op_fail_system(err, -result, "cannot find the cgroups") : result;
	op_text_printf(&full, "%s%s", top, path);
	if (full.failed)
		return op_fail_memory(err);
	const int fd = open(op_text_string(&full), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd >= 0)
		return fd;
	if (errno != ENOENT && errno != ENOTDIR)
		return op_fail_errno(err, "cannot open the cgroup");
	if (*top && !*path)
		return op_fail(err, ENOENT,
		               "this instance's cgroup does not exist now; try again "
		               "once its processes run");
	if (*top)
		return op_fail(err, ENOENT,
		               "no such cgroup below this instance's own; write a path from there, "
		               "or all");
	return op_fail(err, ENOENT, "no such cgroup; write the path of a folder below %.*s",
	               root_length, full.data);
}

static void list_members(int parent, const char *name, int levels, struct op_members *members)
{
	AUTO_TEXT struct op_text list = { 0 };
	AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return;
	op_read_file(fd, "cgroup.procs", 64 * MIB, &list);
	if (*op_text_string(&list))
		for (char *rest = list.data, *item; (item = op_next_item(&rest));)
			if (!OP_VECTOR_PUSH(&members->pids, (uint32_t)strtoul(item, NULL, 10)))
				return;

	AUTO_CLOSEDIR DIR *dir = levels ? fdopendir(fd) : NULL;

	if (dir)
		op_take_fd(&fd);
	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
			list_members(dirfd(dir), entry->d_name, levels - 1, members);
}

/* A process that is missed here is read from /proc when its first sample comes. */
void op_target_list_members(int cgroup, struct op_members *members)
{
	list_members(cgroup, ".", MAX_LEVELS, members);
}

/* Returns a path from the top of the hierarchy, with no empty, `.` or `..` part. */
static int parse_cgroup_path(char *value, bool confined, char path[OP_CGROUP_PATH_MAX],
                             struct op_error *err)
{
	AUTO_TEXT struct op_text root = { 0 };
	AUTO_TEXT struct op_text clean = { 0 };

	if (strchr(value, '\n'))
		return op_fail(err, EINVAL, "more than one line; write one cgroup");
	/* A container has its own cgroup mounted at the usual place. */
	if (confined)
		op_text_add(&root, "/sys/fs/cgroup");
	else
		op_cgroup_root(&root, NULL);
	if (root.size && op_cgroup_within(op_text_string(&root), value))
		value += root.size;
	else if (strncmp(value, "0::/", 4) == 0) /* as /proc/PID/cgroup has it */
		value += 3;
	for (const char *part; (part = strsep(&value, "/"));) {
		if (strcmp(part, "..") == 0)
			return op_fail(err, EINVAL,
			               "'..' in a cgroup; write its path from the top");
		if (*part && strcmp(part, ".") != 0)
			op_text_printf(&clean, "/%s", part);
	}
	if (clean.failed || root.failed)
		return op_fail_memory(err);
	if (clean.size >= OP_CGROUP_PATH_MAX)
		return op_fail(err, ENAMETOOLONG, "too long; a cgroup has at most %d bytes",
		               OP_CGROUP_PATH_MAX - 1);
	memset(path, 0, OP_CGROUP_PATH_MAX);
	memcpy(path, clean.size ? clean.data : "/", MAX(clean.size, 1));
	/* Read back and written again, it would name another cgroup. */
	if (strlen(op_trim(path)) < clean.size)
		return op_fail(err, EINVAL, "the cgroup's name ends in a blank; rename it");
	return 0;
}

static int check_cgroup(const char *top, const char *path, struct op_error *err)
{
	AUTO_CLOSE int fd = op_target_open_cgroup(top, path, err);

	return MIN(fd, 0);
}

static int parse_cgroup(const struct op_setting_def *def, const struct op_write *write, void *field,
                        struct op_error *err)
{
	struct op_cgroup *cgroup = field;

	if (parse_all_or_none(def, *write->value ? write->value : "none", &cgroup->all))
		return 0;
	const int result =
		parse_cgroup_path(write->value, op_is_confined(write->limits), cgroup->path, err);

	return result < 0 || write->as_shown
	               ? result
	               : check_cgroup(write->limits->cgroup, cgroup->path, err);
}

static void format_cgroup(const struct op_setting_def *def UNUSED, const void *field,
                          struct op_text *text)
{
	const struct op_cgroup *cgroup = field;

	if (!format_all_or_none(cgroup->all, cgroup->path[0], text))
		op_text_add(text, cgroup->path);
}

const struct op_setting_type op_setting_type_cgroup = { parse_cgroup, format_cgroup,
	                                                .may_wait = true, .is_target = true,
	                                                .may_go = true };

static int parse_confinement(const struct op_setting_def *def UNUSED, const struct op_write *write,
                             void *field, struct op_error *err)
{
	char *path = field;

	if (!*write->value && !*path)
		return 0;
	/* Whoever holds the directory would be left with a profiler of the whole machine. */
	if (!*write->value)
		return op_fail(err, EPERM, "a confined instance stays confined; rmdir it instead");
	if (op_machine_replays(write->machine))
		return op_fail(err, EPERM, "a recording cannot be confined; mount without replay=");
	const int result = parse_cgroup_path(write->value, false, path, err);

	if (result == 0 && strcmp(path, "/") == 0)
		return op_fail(err, EINVAL, "the top cgroup confines nothing; write one below it");
	return result < 0 || write->from_config ? result : check_cgroup("", path, err);
}

const struct op_setting_type op_setting_type_confinement = { parse_confinement,
	                                                     op_setting_format_string, "" };
