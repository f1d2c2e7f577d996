#include "base/file.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/error.h"

int op_read_all(int fd, size_t max, struct op_text *into)
{
	for (size_t total = 0; total <= max;) {
		const size_t step = MIN(MAX(total, 4 * KIB), 128 * KIB);
		char *room = op_text_room(into, step);

		if (!room)
			return -ENOMEM;
		const ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, step));

		if (got <= 0)
			return got ? op_negative(errno) : 0;
		into->size += (size_t)got;
		total += (size_t)got;
	}
	return -EFBIG;
}

int op_read_file(int dir, const char *path, size_t max, struct op_text *into)
{
	AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? op_negative(errno) : op_read_all(fd, max, into);
}

int op_read_line(int dir, const char *path, char *line, size_t size)
{
	AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	if (fd < 0)
		return op_negative(errno);
	const ssize_t got = TEMP_FAILURE_RETRY(read(fd, line, size));

	if (got < 0)
		return op_negative(errno);
	const size_t length = (size_t)got - (got && line[got - 1] == '\n');

	if (length >= size)
		return -EFBIG;
	line[length] = '\0';
	return 0;
}

int op_read_number(int dir, const char *path, int64_t *value)
{
	char line[32];
	char *end;
	const int result = op_read_line(dir, path, line, sizeof(line));

	if (result < 0)
		return result;
	const int64_t number = strtoll(line, &end, 10);

	if (end == line || *end)
		return -EINVAL;
	*value = number;
	return 0;
}

size_t op_peek_file(const char *path, void *start, size_t size)
{
	struct stat status;

	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return 0;
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	const ssize_t got = fd < 0 ? 0 : read(fd, start, size);

	return (size_t)MAX(got, 0);
}

int op_write_all(int fd, const void *bytes, size_t size)
{
	for (const uint8_t *at = bytes; size;) {
		const ssize_t written = TEMP_FAILURE_RETRY(write(fd, at, size));

		if (written < 0)
			return op_negative(errno);
		at += written;
		size -= (size_t)written;
	}
	return 0;
}

int op_find_program(const char *build_folder, const char *name, struct op_text *path)
{
	char self[PATH_MAX] = "";

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return op_negative(errno);
	/* A build tree is known by its build.ninja; our programs lie at most three levels down. */
	char *slash;

	for (int up = 0; up < 3 && (slash = strrchr(self, '/')); up++) {
		*slash = '\0';
		path->size = 0;
		op_text_printf(path, "%s/build.ninja", self);
		if (!path->failed && access(op_text_string(path), F_OK) == 0) {
			path->size = 0;
			op_text_printf(path, "%s/%s/%s", self, build_folder, name);
			return path->failed ? -ENOMEM : 0;
		}
	}
	path->size = 0;
	op_text_printf(path, "%s/%s", OP_LIBEXEC_DIR, name);
	return path->failed ? -ENOMEM : 0;
}
