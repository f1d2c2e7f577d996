#include "profiler/settings/pids.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "proc/cgroup.h"
#include "proc/task.h"
#include "proc/timed_read.h"
#include "profiler/confine.h"

static int read_proc(uint32_t pid, const char *name, struct op_text *text)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%u/%s", pid, name);
	return op_read_file(AT_FDCWD, path, MIB, text);
}

static bool read_ids(uint32_t pid, struct op_proc_status *ids)
{
	AUTO_TEXT struct op_text text = { 0 };

	return read_proc(pid, "status", &text) == 0 &&
	       op_proc_parse_status(op_cursor_over(text.data, text.size), ids);
}

/* -ESRCH also for a process that has exited and not been waited for. */
static int read_birth(uint32_t pid, uint32_t *birth)
{
	AUTO_TEXT struct op_text text = { 0 };
	struct op_proc_status status;
	const int result = op_proc_timed_read(pid, "stat", &text);

	if (result < 0)
		return result == -ENOENT ? -ESRCH : result;
	if (!op_proc_parse_stat(op_cursor_over(text.data, text.size), &status) ||
	    (status.dead && status.threads <= 1))
		return -ESRCH;
	*birth = (uint32_t)status.start_ticks;
	return 0;
}

int op_pid_of_writer(const struct op_pid_view *view, const struct op_write *write,
                     struct op_pid *found, struct op_error *err)
{
	struct op_proc_status ids;

	if (!read_ids(write->writer, &ids) || read_birth(ids.pid, &found->birth) < 0)
		return op_fail(err, ESRCH,
		               "the writer is not in the daemon's /proc; leave out -self");
	found->pid = ids.pid;
	/* A confined instance shows no pid from outside its cgroup. */
	found->shown = op_is_confined(write->limits) ? 0 : ids.pid;
	for (size_t i = 0; i < view->aliases.count && !found->shown; i++)
		if (view->aliases.items[i].pid == ids.pid)
			found->shown = view->aliases.items[i].written;
	return 0;
}

bool op_pid_lives(const struct op_pid *pid)
{
	uint32_t birth = 0;
	const int result = pid->pid ? read_birth(pid->pid, &birth) : -ESRCH;

	/* Any other failure will come up again when we attach, and be reported as what it is. */
	return result == 0 ? birth == pid->birth : result != -ESRCH;
}

bool op_pid_is_within(uint32_t pid, const char *top)
{
	AUTO_TEXT struct op_text path = { 0 };

	return op_cgroup_of(pid, &path) == 0 && op_cgroup_within(top, op_text_string(&path));
}

enum {
	MAX_LEVELS = 33, /* of pid namespaces, as the kernel limits them */
};

/* A process's pid in the daemon's namespace, and in each below that down to its own. */
struct nested_ids {
	uint32_t pids[MAX_LEVELS];
	size_t count;
};

static int read_nested_ids(uint32_t tid, struct nested_ids *ids)
{
	AUTO_TEXT struct op_text status = { 0 };
	const int result = read_proc(tid, "status", &status);
	const char *at = strstr(op_text_string(&status), "\nNStgid:");

	*ids = (struct nested_ids){ { tid }, !at };
	at = at ? at + strlen("\nNStgid:") : "";
	for (char *end; *at == '\t' && ids->count < MAX_LEVELS; at = end)
		ids->pids[ids->count++] = (uint32_t)strtoul(at, &end, 10);
	return result;
}

/* Returns the pid namespace that lies so many levels above a process's own, or 0. */
static ino_t namespace_of(uint32_t pid, size_t levels)
{
	struct stat status;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/ns/pid", pid);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	for (; levels && fd >= 0; levels--) {
		AUTO_CLOSE int child = fd;

		fd = ioctl(child, NS_GET_PARENT);
	}
	return fd >= 0 && fstat(fd, &status) == 0 ? status.st_ino : 0;
}

/* A writer in the daemon's namespace is not to learn or use the host's pids of a container. */
static bool add_aliases(struct op_pid_view *view, uint32_t pid, size_t level, ino_t writers,
                        bool confined)
{
	struct nested_ids ids;

	if (read_nested_ids(pid, &ids) < 0 || !ids.count)
		return true;
	const bool seen = writers && (level > 1 ? ids.count >= level : ids.count == 1) &&
	                  namespace_of(pid, ids.count - level) == writers;

	if (seen && !OP_VECTOR_PUSH(&view->aliases,
	                            (struct op_pid_alias){ pid, ids.pids[level - 1], true }))
		return false;
	return !confined || (seen && ids.count == level) ||
	       OP_VECTOR_PUSH(&view->aliases,
	                      (struct op_pid_alias){ pid, ids.pids[ids.count - 1] });
}

int op_pid_view_open(struct op_pid_view *view, const struct op_write *write, struct op_error *err)
{
	const bool confined = op_is_confined(write->limits);
	struct nested_ids writer;

	if (!confined && !write->writer)
		return op_fail(err, EXDEV,
		               "the writer is outside the daemon's pid namespace, so its pids mean "
		               "nothing here; write from inside it, or use cgroup");
	const int result = read_nested_ids(write->writer, &writer);

	if (!confined && (result < 0 || writer.count <= 1))
		return result ? op_fail_system(err, -result, "cannot look at the writer in /proc")
		              : 0;

	const ino_t writers = result == 0 ? namespace_of(write->writer, 0) : 0;
	AUTO_CLOSEDIR DIR *proc = opendir("/proc");

	if (!proc)
		return op_fail_errno(err, "cannot list processes");
	view->translates = true;
	for (const struct dirent *entry; (entry = readdir(proc));) {
		const uint32_t pid = (uint32_t)strtoul(entry->d_name, NULL, 10);

		if (pid && (!confined || op_pid_is_within(pid, write->limits->cgroup)) &&
		    !add_aliases(view, pid, MAX(writer.count, 1), writers, confined))
			return op_fail_memory(err);
	}
	return 0;
}

void op_pid_view_close(struct op_pid_view *view)
{
	free(view->aliases.items);
}

/* Returns how many processes the pid could mean. The one that the writer sees under it wins. */
static size_t translate(const struct op_pid_view *view, uint32_t written, uint32_t *pid)
{
	size_t matches = 0;

	for (size_t i = 0; i < view->aliases.count; i++) {
		const struct op_pid_alias *alias = &view->aliases.items[i];

		if (alias->written != written)
			continue;
		*pid = alias->pid;
		if (alias->is_writers)
			return 1;
		matches++;
	}
	return matches;
}

int op_pid_find(const struct op_pid_view *view, uint32_t written, struct op_pid *found,
                struct op_error *err)
{
	struct op_proc_status ids;

	*found = (struct op_pid){ .pid = written };

	const size_t matches = view->translates ? translate(view, written, &found->pid) : 1;
	const int result = matches ? read_birth(found->pid, &found->birth) : -ESRCH;

	if (matches > 1)
		return op_fail(
			err, EINVAL,
			"pid %u is in use in several pid namespaces; write it from inside the "
			"one that you mean",
			written);
	if (result == -ESRCH)
		return op_fail(err, ESRCH, "no process has pid %u; write the pids of running ones",
		               written);
	if (result == -ETIMEDOUT)
		return op_fail(err, ETIMEDOUT,
		               "pid %u does not answer, and may be stuck in exec; stacks shows it "
		               "with pids at all",
		               written);
	if (result < 0)
		return op_fail_system(err, -result, "cannot look at pid %u", written);
	if (read_ids(found->pid, &ids) && ids.pid != found->pid)
		return op_fail(err, EINVAL, "%u is a thread, not a process; write its process, %u",
		               written, ids.pid);
	return 0;
}
