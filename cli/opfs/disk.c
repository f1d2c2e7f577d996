#include "cli/opfs/disk.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/file.h"

#define ACCESS_ACL "system.posix_acl_access"
#define MAX_LINKS 40 /* in one path, as in the kernel */

static int fail_to_write(const char *path, int code, struct op_error *err)
{
	return op_fail_system(err, code, "cannot write %s", path);
}

/* Whether a missing file can be made: where `path` is a link, in the directory that it leads to. */
static int check_creatable(const char *path, unsigned links_left)
{
	AUTO_FREE char *copy = strdup(path);
	AUTO_TEXT struct op_text next = { 0 };
	char target[PATH_MAX];
	const ssize_t length = readlink(path, target, sizeof(target));

	if (!copy)
		return -ENOMEM;
	if (length <= 0)
		return access(dirname(copy), W_OK | X_OK) < 0 ? op_negative(errno) : 0;
	if (!links_left)
		return -ELOOP;
	if (target[0] != '/')
		op_text_printf(&next, "%s/", dirname(copy));
	op_text_bytes(&next, target, (size_t)length);
	return next.failed ? -ENOMEM : check_creatable(op_text_string(&next), links_left - 1);
}

int opfs_check_writable(const char *path, struct op_error *err)
{
	struct stat status;

	if (stat(path, &status) < 0) {
		const int result =
			errno == ENOENT ? check_creatable(path, MAX_LINKS) : op_negative(errno);

		return result < 0 ? fail_to_write(path, -result, err) : 0;
	}
	if (S_ISDIR(status.st_mode))
		return fail_to_write(path, EISDIR, err);
	return access(path, W_OK) < 0 ? fail_to_write(path, errno, err) : 0;
}

static int write_and_close(int fd, const struct op_text *content)
{
	const int result = op_write_all(fd, content->data, content->size);

	return close(fd) < 0 && result == 0 ? op_negative(errno) : result;
}

static int write_in_place(const char *path, const struct op_text *content)
{
	const int fd = open(path, O_WRONLY | O_TRUNC | O_NOCTTY | O_CLOEXEC);

	return fd < 0 ? op_negative(errno) : write_and_close(fd, content);
}

/* With an ACL, the mode's group bits are its mask: alone, they would let the whole group in. */
static bool copy_acl(const char *path, int fd)
{
	char acl[XATTR_SIZE_MAX];
	const ssize_t size = getxattr(path, ACCESS_ACL, acl, sizeof(acl));

	if (size > 0)
		return fsetxattr(fd, ACCESS_ACL, acl, (size_t)size, 0) == 0;
	/* The new file may have inherited one from its directory. */
	return errno != ENODATA || fremovexattr(fd, ACCESS_ACL) == 0 || errno == ENODATA;
}

/* `old` is NULL if there is no file yet. */
static int write_and_rename(const char *path, const struct stat *old, const struct op_text *content)
{
	AUTO_TEXT struct op_text draft = { 0 };
	const char *slash = strrchr(path, '/');

	op_text_printf(&draft, "%.*s.opfs-%d-%" PRIx64, slash ? (int)(slash + 1 - path) : 0, path,
	               getpid(), op_now());
	if (draft.failed)
		return -ENOMEM;
	const char *name = op_text_string(&draft);
	AUTO_CLOSE int fd =
		open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old ? 0600 : DEFFILEMODE);
	int result;

	if (fd < 0)
		return op_negative(errno);
	if (old && (fchown(fd, old->st_uid, old->st_gid) < 0 || !copy_acl(path, fd) ||
	            fchmod(fd, old->st_mode & DEFFILEMODE) < 0))
		result = op_negative(errno);
	else
		result = write_and_close(op_take_fd(&fd), content);
	if (result == 0 && rename(name, path) < 0)
		result = op_negative(errno);
	if (result < 0)
		unlink(name);
	return result;
}

/* Only the kernel follows the link, so that its rules for links in shared directories hold. */
static int write_through_dangling_link(const char *path, const struct op_text *content)
{
	const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, DEFFILEMODE);

	return fd < 0 ? op_negative(errno) : write_and_close(fd, content);
}

static int write_file(const char *path, const struct op_text *content)
{
	struct stat old;

	if (stat(path, &old) < 0) {
		if (errno != ENOENT)
			return op_negative(errno);
		return lstat(path, &old) == 0 ? write_through_dangling_link(path, content)
		                              : write_and_rename(path, NULL, content);
	}
	if (!S_ISREG(old.st_mode))
		return write_in_place(path, content);
	AUTO_FREE char *real = realpath(path, NULL);
	const int result = real ? write_and_rename(real, &old, content) : op_negative(errno);

	/* The file may be ours to write but not to replace: another's, or a mount point. */
	if (result == -EACCES || result == -EPERM || result == -EBUSY || result == -EROFS)
		return write_in_place(path, content);
	return result;
}

int opfs_write_file(const char *path, const struct op_text *content, struct op_error *err)
{
	const int result = content->failed ? -ENOMEM : write_file(path, content);

	return result < 0 ? fail_to_write(path, -result, err) : 0;
}

int opfs_open_private(const char *path, struct op_error *err)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC, 0600);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_to_write(path, errno, err);
	if (!S_ISREG(status.st_mode))
		return op_take_fd(&fd);
	/*
	 * It fails only on another user's file, or a filesystem with no modes, which were chosen
	 * so.
	 */
	(void)fchmod(fd, 0600);
	return ftruncate(fd, 0) < 0 ? fail_to_write(path, errno, err) : op_take_fd(&fd);
}
