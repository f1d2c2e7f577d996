#include "cli/opfs/files.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/uapi.h"

#define MAX_FILE_BYTES (1024 * MIB)

enum {
	/* The daemon gets FUSE_RELEASE a little after close() has returned. */
	REMOVE_TRIES = 300,
	REMOVE_PAUSE_US = 10000,
};

const char *opfs_format_path(char *path, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(path, OPFS_PATH_MAX, format, args);
	va_end(args);
	return path;
}

int opfs_fail_on(const char *path, int code, struct op_error *err)
{
	if (code == ENOTCONN || code == ECONNABORTED)
		return op_fail(err, code, "%s: the oprofilefs daemon has ended", path);
	return op_fail_system(err, code, "%s", path);
}

int opfs_open_dir(const char *path, struct op_error *err)
{
	AUTO_CLOSE int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs kind;

	if ((dir < 0 || fstatfs(dir, &kind) < 0) && errno != ENOENT)
		return opfs_fail_on(path, errno, err);
	if (dir >= 0 && kind.f_type == FUSE_SUPER_MAGIC) {
		if (faccessat(dir, "cpu_type", F_OK, AT_EACCESS) == 0)
			return op_take_fd(&dir);
		if (errno != ENOENT)
			return opfs_fail_on(path, errno, err);
	}
	return op_fail(err, ENOENT,
	               "%s is not a mount of oprofilefs or an instance; make one with "
	               "'oprofilefs DIR', and name it with --mount",
	               path);
}

int opfs_read(int dir, const char *path, struct op_text *text, struct op_error *err)
{
	text->size = 0;
	const int result = op_read_file(dir, path, MAX_FILE_BYTES, text);

	return result < 0 ? opfs_fail_refused(dir, path, -result, err) : 0;
}

int opfs_get(int dir, const char *path, struct op_text *value, struct op_error *err)
{
	const int result = opfs_read(dir, path, value, err);

	if (result == 0 && value->size && value->data[value->size - 1] == '\n')
		value->size--;
	return result;
}

int opfs_holds(int dir, const char *path, const char *value, struct op_error *err)
{
	AUTO_TEXT struct op_text held = { 0 };
	const int result = opfs_get(dir, path, &held, err);

	return result < 0 ? result : strcmp(op_text_string(&held), value) == 0;
}

int opfs_fail_refused(int dir, const char *path, int code, struct op_error *err)
{
	AUTO_TEXT struct op_text errors = { 0 };
	const size_t path_length = strlen(path);

	if (op_read_file(dir, "error", MAX_FILE_BYTES, &errors) < 0)
		return opfs_fail_on(path, code, err);
	for (const char *line = op_text_string(&errors); *line;) {
		const size_t length = strcspn(line, "\n");

		if (strncmp(line, path, path_length) == 0 && line[path_length] == ':')
			return op_fail(err, code, "%.*s", (int)length, line);
		line += length + (line[length] != '\0');
	}
	return opfs_fail_on(path, code, err);
}

int opfs_set(int dir, const char *path, const char *value, struct op_error *err)
{
	AUTO_TEXT struct op_text line = { 0 };

	op_text_printf(&line, "%s\n", value);
	if (line.failed)
		return op_fail_memory(err);
	AUTO_CLOSE int fd = openat(dir, path, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_CLOEXEC);
	const int result = fd < 0 ? op_negative(errno) : op_write_all(fd, line.data, line.size);

	return result < 0 ? opfs_fail_refused(dir, path, -result, err) : 0;
}

int opfs_start(int dir, struct op_error *err)
{
	static const char lead[] = "enable: '1': ";
	struct op_error cause;
	const int result = opfs_set(dir, "enable", "1", &cause);

	if (result == 0)
		return 0;
	const bool refused = op_starts_with(cause.text, lead);

	return op_fail(err, cause.code, "%s", cause.text + (refused ? strlen(lead) : 0));
}

int opfs_remove_instance(int mount, const char *path, struct op_error *err)
{
	opfs_set(mount, OPFS_PATH("%s/enable", path), "0", NULL);
	for (int tries = 1; unlinkat(mount, path, AT_REMOVEDIR) < 0; tries++) {
		if (errno != EBUSY)
			return op_fail_errno(err, "cannot remove %s", path);
		if (tries == REMOVE_TRIES)
			return op_fail(err, EBUSY, "cannot remove %s while a file of it is open",
			               path);
		usleep(REMOVE_PAUSE_US);
	}
	return 0;
}
