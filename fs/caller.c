#include "fs/caller.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/nsfs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/table.h"

#ifndef NS_GET_MNTNS_ID
#define NS_GET_MNTNS_ID _IOR(NSIO, 0x5, uint64_t)
#endif

enum {
	PATH_BYTES = 32
};

static const char *proc_path(char path[PATH_BYTES], pid_t thread, const char *name)
{
	snprintf(path, PATH_BYTES, "/proc/%d/%s", thread, name);
	return path;
}

static int read_namespace(const char *path, ino_t *inode, struct op_error *err)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return op_fail_errno(err, "cannot look at %s%s", path,
		                     errno == EACCES ? " without CAP_SYS_PTRACE" : "");
	*inode = status.st_ino;
	return 0;
}

int op_caller_identify(pid_t thread, struct op_caller *caller, struct op_error *err)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, thread };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct op_caller found = { 0 };
	char path[PATH_BYTES];
	int result;

	if (!thread)
		return op_fail(err, EACCES, "the caller is outside the daemon's pid namespace");
	if ((result = read_namespace(proc_path(path, thread, "ns/pid"), &found.pid_ns, err)) < 0 ||
	    (result = read_namespace(proc_path(path, thread, "ns/user"), &found.user_ns, err)) <
	            0 ||
	    (result = read_namespace(proc_path(path, thread, "ns/mnt"), &found.mount_ns, err)) < 0)
		return result;
	if (syscall(SYS_capget, &header, sets) < 0)
		return op_fail_errno(err, "cannot read the capabilities of pid %d", thread);
	found.is_admin = sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN);
	*caller = found;
	return 0;
}

int op_caller_identify_self(struct op_caller *self, struct op_error *err)
{
	struct op_caller found = { 0 };
	ino_t pid_ns = 0;
	int result = read_namespace("/proc/self/ns/pid", &pid_ns, err);

	if (result < 0 || (result = op_caller_identify(getpid(), &found, err)) < 0)
		return result;
	/*
	 * Otherwise each caller would be confused with the process that has its pid in that
	 * namespace.
	 */
	if (found.pid_ns != pid_ns)
		return op_fail(err, EACCES, "the daemon's /proc is that of another pid namespace");
	*self = found;
	return 0;
}

/* Holding the namespace open would also do, but that would keep its mounts, and so us, alive. */
int op_caller_read_generation(pid_t thread, struct op_caller *caller, struct op_error *err)
{
	char path[PATH_BYTES];
	AUTO_CLOSE int fd = open(proc_path(path, thread, "ns/mnt"), O_RDONLY | O_CLOEXEC);
	AUTO_TEXT struct op_text cgroups = { 0 };

	if (fd >= 0 && ioctl(fd, NS_GET_MNTNS_ID, &caller->generation) == 0)
		return 0;
	if (fd < 0 || errno != ENOTTY)
		return op_fail_errno(err, "cannot look at %s", path);

	/* Before Linux 6.11 a namespace has no id, but each container has a cgroup of its own. */
	const int result =
		op_read_file(AT_FDCWD, proc_path(path, thread, "cgroup"), 64 * KIB, &cgroups);

	if (result < 0)
		return op_fail_system(err, -result, "cannot read %s", path);
	caller->generation = op_hash_bytes(cgroups.data, cgroups.size);
	return 0;
}
