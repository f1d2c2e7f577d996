#include "base/settings_file.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/parse.h"
#include "base/table.h"

enum {
	MAX_PATH_BYTES = 512,
};

static bool stays_inside(const char *path)
{
	for (const char *part = path;; part++) {
		const size_t length = strcspn(part, "/");

		if (length <= 2 && strspn(part, ".") == length)
			return false;
		part += length;
		if (!*part)
			return true;
	}
}

static bool has_control(const char *text)
{
	for (; *text; text++)
		if (((uint8_t)*text < ' ' && *text != '\t') || *text == 0x7f)
			return true;
	return false;
}

int op_setting_parse(char *text, struct op_setting *setting, struct op_error *err)
{
	char *equals = strchr(text, '=');

	if (has_control(text))
		return op_fail(err, EINVAL, "a control character; write plain text");
	if (!equals)
		return op_fail(err, EINVAL, "no '='; write path=value, such as 0/event=cpu-clock");
	*equals = '\0';
	const char *path = op_trim(text);

	if (strlen(path) > MAX_PATH_BYTES)
		return op_fail(err, ENAMETOOLONG, "the path is longer than %d bytes",
		               MAX_PATH_BYTES);
	if (!stays_inside(path))
		return op_fail(err, EINVAL,
		               "'%s' is not a path inside the mount; write one such as 0/event",
		               path);
	setting->path = path;
	setting->value = op_trim(equals + 1);
	return 0;
}

/* `seen` finds settings by path: an id is an index plus one. */
static int add_line(struct op_settings_file *file, struct op_table *seen, char *text, uint32_t line,
                    struct op_error *err)
{
	struct op_setting setting = { .line = line };
	const int result = op_setting_parse(text, &setting, err);

	if (result < 0)
		return result;
	const uint64_t hash = op_hash_bytes(setting.path, strlen(setting.path));
	struct op_probe probe = op_table_probe(seen, hash);

	for (uint32_t id; file->settings.count && (id = op_table_next(seen, &probe));) {
		const struct op_setting *earlier = &file->settings.items[id - 1];

		if (strcmp(earlier->path, setting.path) != 0)
			continue;
		if (strcmp(earlier->value, setting.value) == 0)
			return 0;
		return op_fail(err, EINVAL, "%s has another value on line %u; keep one of them",
		               setting.path, earlier->line);
	}
	if (!OP_VECTOR_PUSH(&file->settings, setting) ||
	    !op_table_add(seen, hash, (uint32_t)file->settings.count))
		return op_fail_memory(err);
	return 0;
}

static int fail_too_large(struct op_error *err)
{
	return op_fail(err, EFBIG, "larger than %zu bytes, the limit for settings",
	               OP_SETTINGS_FILE_MAX);
}

int op_settings_file_parse(struct op_settings_file *file, const char *bytes, size_t size,
                           struct op_error *err)
{
	CLEANUP(op_table_free) struct op_table seen = { 0 };

	if (size > OP_SETTINGS_FILE_MAX)
		return fail_too_large(err);
	if (size && memchr(bytes, 0, size))
		return op_fail(err, EINVAL,
		               "holds NUL bytes, as UTF-16 does; save it as UTF-8 text");
	file->strings = strndup(size ? bytes : "", size);
	if (!file->strings)
		return op_fail_memory(err);
	uint32_t line = 1;

	for (char *at = file->strings; *at; line++) {
		char *text = at;
		char *end = at + strcspn(at, "\r\n");

		at = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
		*end = '\0';
		text = op_trim(text);
		const int result =
			*text && *text != '#' ? add_line(file, &seen, text, line, err) : 0;

		if (result < 0) {
			op_error_prefix(err, "line %u", line);
			return result;
		}
	}
	return 0;
}

int op_settings_file_read(struct op_settings_file *file, const char *path, struct op_error *err)
{
	AUTO_TEXT struct op_text text = { 0 };
	int result = op_read_file(AT_FDCWD, path, OP_SETTINGS_FILE_MAX, &text);

	if (result < 0 && result != -EFBIG)
		return op_fail_system(err, -result, "%s", path);
	result = result < 0 ? fail_too_large(err)
	                    : op_settings_file_parse(file, text.data, text.size, err);
	if (result < 0)
		op_error_prefix(err, "%s", path);
	return result;
}

void op_settings_file_free(struct op_settings_file *file)
{
	free(file->settings.items);
	free(file->strings);
	*file = (struct op_settings_file){ 0 };
}
