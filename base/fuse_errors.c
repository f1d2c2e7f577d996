#include "base/fuse_errors.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/capability.h"

static bool find_fusermount(char path[PATH_MAX])
{
	for (const char *at = getenv("PATH") ?: "/bin:/usr/bin"; *at; at += *at == ':') {
		const size_t length = strcspn(at, ":");

		if (snprintf(path, PATH_MAX, "%.*s/fusermount3", (int)length, at) < PATH_MAX &&
		    access(path, X_OK) == 0)
			return true;
		at += length;
	}
	return false;
}

static bool becomes_root(const char *program)
{
	struct stat status;
	struct statvfs filesystem;

	return stat(program, &status) == 0 && status.st_uid == 0 && status.st_mode & S_ISUID &&
	       statvfs(program, &filesystem) == 0 && !(filesystem.f_flag & ST_NOSUID);
}

static const char *why_no_device(int code)
{
	switch (code) {
	case ENOENT:
		return "there is no /dev/fuse; run modprobe fuse, or give the container the device "
		       "(docker run --device /dev/fuse)";
	case EACCES:
		return "this user may not open /dev/fuse; run as root, or give it mode 666";
	case EPERM:
		return "the cgroup's rules on devices forbid /dev/fuse; allow it (docker run "
		       "--device /dev/fuse)";
	default:
		return NULL;
	}
}

static const char *why_refused(const char *dir)
{
	char fusermount[PATH_MAX];

	if (op_has_capability(CAP_SYS_ADMIN))
		return "the kernel refused in spite of CAP_SYS_ADMIN, as under AppArmor, SELinux "
		       "or "
		       "seccomp";
	/* Outside the bounding set, not even a setuid program gets it. */
	if (geteuid() == 0 || prctl(PR_CAPBSET_READ, CAP_SYS_ADMIN, 0, 0, 0) == 0)
		return "mounting takes CAP_SYS_ADMIN, which was dropped; keep it (docker run "
		       "--cap-add SYS_ADMIN)";
	if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
		return "no_new_privs is set, so fusermount3 cannot become root; run without it "
		       "(NoNewPrivileges=, --security-opt no-new-privileges)";
	if (!find_fusermount(fusermount))
		return "an ordinary user mounts through fusermount3, which is not in PATH; install "
		       "fuse3";
	if (!becomes_root(fusermount))
		return "fusermount3 is not setuid root, or is on a nosuid mount; make it so, or "
		       "run "
		       "as root";
	if (dir && access(dir, W_OK) < 0)
		return "this user may not write to the directory; mount on one of your own";
	return "fusermount3 refused, for the reason that it printed";
}

int op_fail_fuse_mount(const char *dir, struct op_error *err)
{
	AUTO_CLOSE int device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
	const int code = errno;
	const char *cause = device < 0 ? why_no_device(code) : why_refused(dir);

	if (cause)
		op_error_set(err, EPERM, "%s", cause);
	else
		op_error_set_system(err, code, "cannot open /dev/fuse");
	return -EPERM;
}
