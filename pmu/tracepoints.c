/* Tracepoints, found in tracefs whether or not it is mounted. */
#include <fcntl.h>
#include <limits.h>
#include <linux/mount.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "pmu/device.h"
#include "pmu/model.h"
#include "pmu/uprobe_event.h"

/* Makes a detached mount, which is in no namespace and ends with its descriptor. */
static int mount_detached(bool writable)
{
	AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return op_negative(errno);
	const int root = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC,
	                              writable ? 0 : MOUNT_ATTR_RDONLY);

	return root < 0 ? op_negative(errno) : root;
}

int op_tracefs_open(const struct op_pmu *pmu, bool writable, struct op_error *err)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/kernel/tracing", pmu->sysfs);
	AUTO_CLOSE int mounted = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (mounted >= 0 && faccessat(mounted, "events", X_OK, 0) == 0 &&
	    (!writable || faccessat(mounted, "uprobe_events", W_OK, 0) == 0))
		return op_take_fd(&mounted);
	const int root = mount_detached(writable);

	if (root == -EPERM || root == -EACCES)
		return op_fail(err, EACCES,
		               "tracepoints need access to tracefs; run as root, or mount it on "
		               "/sys/kernel/tracing for a group of yours");
	if (root == -ENODEV || root == -ENOSYS)
		return op_fail(err, EOPNOTSUPP,
		               "tracefs cannot be had; tracepoints need CONFIG_EVENT_TRACING, and "
		               "before Linux 5.2 a mount on /sys/kernel/tracing");
	return root < 0 ? op_fail_system(err, -root, "cannot open tracefs") : root;
}

int op_tracepoint_parse(const struct op_pmu *pmu, const char *spelling,
                        struct op_parsed_event *event, struct op_error *err)
{
	const char *colon = strchr(spelling, ':');
	char path[PATH_MAX];
	int64_t id;

	if (!colon || colon == spelling || !colon[1] || strpbrk(spelling, "/.") ||
	    strchr(colon + 1, ':') || strlen(spelling) > NAME_MAX)
		return -ENOENT;
	AUTO_CLOSE int root = op_tracefs_open(pmu, false, err);

	if (root < 0)
		return root;
	snprintf(path, sizeof(path), "events/%.*s/%s/id", (int)(colon - spelling), spelling,
	         colon + 1);
	const int result = op_read_number(root, path, &id);

	if (result < 0)
		return op_fail_system(err, result == -ENOTDIR ? ENOENT : -result,
		                      "cannot read %.200s in tracefs", path);
	event->attr.type = PERF_TYPE_TRACEPOINT;
	event->attr.config = (uint64_t)id;
	snprintf(event->path, sizeof(event->path), "%.*s/%s", (int)(colon - spelling), spelling,
	         colon + 1);
	/* The kernel reports these with the registers of the caller, as user mode. */
	event->kernel_only = !op_starts_with(spelling, "syscalls:");
	return 0;
}

struct listing {
	int root;
	const char *group;
	op_visit_name *visit;
	void *context;
};

static int list_event(void *context, const char *event)
{
	const struct listing *listing = context;
	char name[2 * NAME_MAX + 2];

	if (!strcmp(event, "enable") || !strcmp(event, "filter"))
		return 0;
	snprintf(name, sizeof(name), "%s:%s", listing->group, event);
	return listing->visit(listing->context, name);
}

static int list_group(void *context, const char *group)
{
	struct listing *listing = context;
	char path[PATH_MAX];

	/* The first has the tracer's own records, which are not tracepoints. */
	if (!strcmp(group, "ftrace") || !strcmp(group, OP_UPROBE_GROUP))
		return 0;
	listing->group = group;
	snprintf(path, sizeof(path), "events/%s", group);
	const int result = op_each_name(listing->root, path, list_event, listing);

	/* A group of probes may have gone, and a few files lie among the groups. */
	return result == -ENOENT || result == -ENOTDIR ? 0 : result;
}

/*
 * Not from available_events: the kernel finds each page of that by counting lines, and puts a new
 * probe first, so a name is missed or repeated if any probe comes or goes meanwhile.
 */
int op_each_tracepoint(const struct op_pmu *pmu, op_visit_name *visit, void *context)
{
	AUTO_CLOSE int root = op_tracefs_open(pmu, false, NULL);
	struct listing listing = { .root = root, .visit = visit, .context = context };

	return root < 0 ? root : op_each_name(root, "events", list_group, &listing);
}

int op_pmu_tracepoint_field(const struct op_pmu *pmu, const char *folder, const char *field)
{
	AUTO_CLOSE int root = op_tracefs_open(pmu, false, NULL);
	AUTO_TEXT struct op_text format = { 0 };
	char path[PATH_MAX];
	char wanted[64];

	snprintf(path, sizeof(path), "events/%s/format", folder);
	const int result = root < 0 ? root : op_read_file(root, path, 64 * KIB, &format);

	if (result < 0)
		return result;
	snprintf(wanted, sizeof(wanted), " %s;\toffset:", field);
	const char *found = strstr(op_text_string(&format), wanted);

	return found ? (int)(strtoul(found + strlen(wanted), NULL, 10) & UINT16_MAX) : -ENOENT;
}
