#include "cli/opfs/config.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/parse.h"
#include "base/settings_file.h"
#include "cli/opfs/disk.h"
#include "cli/opfs/files.h"

/* The file itself is replaced, so writers lock its directory. Returns the lock's descriptor. */
static int lock_folder(const char *path, struct op_error *err)
{
	AUTO_FREE char *copy = strdup(path);

	if (!copy)
		return op_fail_memory(err);
	AUTO_CLOSE int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	for (int tries = 0; folder >= 0 && tries < 500; tries++) {
		if (flock(folder, LOCK_EX | LOCK_NB) == 0)
			return op_take_fd(&folder);
		if (errno != EWOULDBLOCK)
			break;
		usleep(10000);
	}
	return op_fail_errno(err, "cannot lock the folder of %s", path);
}

/* The new lines go before the first line that is about the instance. */
static int rewrite(const char *old, const char *name, const char *lines, struct op_text *text)
{
	const char *limits = OPFS_PATH("limits/%s/", name);
	const char *settings = OPFS_PATH("instances/%s/", name);
	const char *pending = lines ? lines : "";

	while (*old) {
		size_t length = strcspn(old, "\r\n");
		AUTO_FREE char *line = strndup(old, length);

		if (!line)
			return -ENOMEM;
		const char *start = op_trim(line);
		const bool is_limit = op_starts_with(start, limits);
		const bool is_setting = op_starts_with(start, settings);

		length += strspn(old + length, "\r\n");
		if (is_limit || is_setting) {
			op_text_add(text, pending);
			pending = "";
		}
		if (!is_limit && (!is_setting || lines))
			op_text_bytes(text, old, length);
		old += length;
	}
	if (*pending && text->size && text->data[text->size - 1] != '\n')
		op_text_char(text, '\n');
	op_text_add(text, pending);
	return text->failed ? -ENOMEM : 0;
}

int opfs_config_record(const char *path, const char *name, const char *lines, struct op_error *err)
{
	AUTO_SETTINGS_FILE struct op_settings_file before = { 0 };
	AUTO_SETTINGS_FILE struct op_settings_file after = { 0 };
	AUTO_TEXT struct op_text old = { 0 };
	AUTO_TEXT struct op_text text = { 0 };
	AUTO_CLOSE int lock = lock_folder(path, err);

	if (lock < 0)
		return lock;
	int result = op_read_file(AT_FDCWD, path, OP_SETTINGS_FILE_MAX, &old);

	if (result < 0 && result != -ENOENT)
		return op_fail_system(err, -result, "%s", path);
	if (rewrite(op_text_string(&old), name, lines, &text) < 0)
		return op_fail_memory(err);
	result = op_settings_file_parse(&before, old.data, old.size, err);
	if (result == 0)
		result = op_settings_file_parse(&after, text.data, text.size, err);
	if (result < 0) {
		op_error_prefix(err, "%s", path);
		return result;
	}
	return opfs_write_file(path, &text, err);
}
