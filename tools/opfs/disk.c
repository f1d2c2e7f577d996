#include "tools/opfs/disk.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"

static int fail_to_write(const char *path, int code, struct op_error *err)
{
	return op_fail_system(err, code, "cannot write %s", path);
}

int opfs_check_writable(const char *path, struct op_error *err)
{
	AUTO_FREE char *copy = strdup(path);
	struct stat status;

	if (!copy)
		return op_fail_memory(err);
	if (stat(path, &status) < 0) {
		if (errno != ENOENT || access(dirname(copy), W_OK | X_OK) < 0)
			return fail_to_write(path, errno, err);
		return 0;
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
	if (old && (fchown(fd, old->st_uid, old->st_gid) < 0 ||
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

static int write_file(const char *path, const struct op_text *content)
{
	struct stat old;

	if (stat(path, &old) < 0)
		return errno == ENOENT ? write_and_rename(path, NULL, content) : op_negative(errno);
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
