#include "fs/mount.h"

#include <limits.h>
#include <mntent.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "base/fuse_errors.h"
#include "fs/operations.h"

#define OPTIONS "fsname=oprofilefs,subtype=oprofilefs,default_permissions,nosuid,nodev,noexec"

/* Whether the uppermost mount on `path` is one of ours. */
static bool is_ours(const char *path)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char strings[2 * PATH_MAX];
	struct mntent entry;
	bool ours = false;

	while (mounts && getmntent_r(mounts, &entry, strings, sizeof(strings)))
		if (strcmp(entry.mnt_dir, path) == 0)
			ours = strcmp(entry.mnt_type, "fuse.oprofilefs") == 0;
	if (mounts)
		endmntent(mounts);
	return ours;
}

static bool detach(char *path)
{
	char program[] = "fusermount3";
	char flags[] = "-uzq";
	char *const arguments[] = { program, flags, path, NULL };
	int status = 1;
	pid_t child;

	if (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
		return true;
	return posix_spawnp(&child, program, NULL, NULL, arguments, environ) == 0 &&
	       waitpid(child, &status, 0) == child && status == 0;
}

static int make_directories(const char *dir, struct op_error *err)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s", dir) >= (int)sizeof(path) || !*dir)
		return op_fail(err, ENAMETOOLONG, "the directory's name is empty or too long");
	for (char *slash = path; slash;) {
		if ((slash = strchr(slash + 1, '/')))
			*slash = '\0';
		if (mkdir(path, 0755) < 0 && errno != EEXIST && errno != ENOTCONN)
			return op_fail_errno(err, "cannot make %s", path);
		if (slash)
			*slash = '/';
	}
	return 0;
}

/* Returns the directory's absolute path, which stays valid after a chdir. */
static int prepare(const char *dir, char path[PATH_MAX], struct op_error *err)
{
	char plain[PATH_MAX];
	struct stat status;
	const int result = make_directories(dir, err);
	size_t length = strlen(dir);

	if (result < 0)
		return result;
	/* A trailing slash would have realpath look into a dead mount. */
	while (length > 1 && dir[length - 1] == '/')
		length--;
	snprintf(plain, sizeof(plain), "%.*s", (int)length, dir);
	if (!realpath(plain, path))
		return op_fail_errno(err, "cannot find %s", dir);
	while (stat(path, &status) < 0) {
		if (errno != ENOTCONN)
			return op_fail_errno(err, "cannot look at %s", dir);
		if (!is_ours(path) || !detach(path))
			return op_fail(err, ENOTCONN, "%s is a dead mount; run: umount -l %s", dir,
			               dir);
	}
	if (!S_ISDIR(status.st_mode))
		return op_fail_system(err, ENOTDIR, "cannot mount on %s", dir);
	if (is_ours(path))
		return op_fail(err, EBUSY,
		               "oprofilefs is mounted on %s already; use it, or umount it", dir);
	return 0;
}

static bool names_descriptor(const char *dir)
{
	return op_starts_with(dir, "/dev/fd/");
}

int op_mount(struct op_fs *fs, const char *dir, struct fuse_session **session, struct op_error *err)
{
	char program[] = "oprofilefs";
	char own[] = "-o" OPTIONS;
	/* Root's mount lets others in, as far as the modes do: an instance can be theirs. */
	char shared[] = "-o" OPTIONS ",allow_other";
	char *arguments[] = { program, geteuid() == 0 ? shared : own, NULL };
	struct fuse_args args = FUSE_ARGS_INIT(2, arguments);
	const bool is_descriptor = names_descriptor(dir);
	char path[PATH_MAX];
	const int result = is_descriptor ? 0 : prepare(dir, path, err);

	if (result < 0)
		return result;
	*session = fuse_session_new(&args, &op_operations, sizeof(op_operations), fs);
	fuse_opt_free_args(&args);
	if (!*session)
		return op_fail_memory(err);
	if (fuse_session_mount(*session, is_descriptor ? dir : path) == 0) {
		fcntl(fuse_session_fd(*session), F_SETFD, FD_CLOEXEC);
		return 0;
	}
	fuse_session_destroy(TAKE(*session));
	if (is_descriptor)
		return op_fail(err, EBADF, "%s is not an open descriptor", dir);
	op_fail_fuse_mount(path, err);
	op_error_prefix(err, "cannot mount on %s", dir);
	return -EPERM;
}

void op_unmount(struct fuse_session *session, const char *dir)
{
	/* That mount is its maker's to undo, but libfuse 3.18 would try, and complain. */
	if (!names_descriptor(dir))
		fuse_session_unmount(session);
	fuse_session_destroy(session);
}
