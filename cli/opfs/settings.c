#include "cli/opfs/settings.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cli/opfs/cli.h"
#include "cli/opfs/files.h"

/* Actions, and folders with no setting of this instance. Looking at a report may render it. */
static const char *const not_settings[] = {
	"buffer", "cookies",  "dump",    "enable",   "events",  "instances",
	"limits", "metrics",  "README",  "previous", "profile", "reset",
	"rotate", "snapshot", "summary", "stats",    "stacks",
};

struct listing {
	struct dirent **entries;
	int count;
};

static void listing_free(struct listing *listing)
{
	for (int i = 0; i < listing->count; i++)
		free(listing->entries[i]);
	free(listing->entries);
}

static int may_be_setting(const struct dirent *entry)
{
	for (size_t i = 0; i < ARRAY_SIZE(not_settings); i++)
		if (strcmp(entry->d_name, not_settings[i]) == 0)
			return false;
	return entry->d_name[0] != '.';
}

static int format_file(int dir, const char *path, struct op_text *text, struct op_error *err)
{
	AUTO_TEXT struct op_text value = { 0 };
	const int result = opfs_get(dir, path, &value, err);

	if (result < 0)
		return result;
	for (size_t i = 0; i < value.size; i++)
		if (value.data[i] == '\n')
			value.data[i] = ' ';
	op_text_printf(text, "%s=%s\n", path, op_text_string(&value));
	return text->failed ? op_fail_memory(err) : 0;
}

/* `folder` is "", or a folder at the top with its slash: settings lie no deeper. */
static int format_folder(int dir, const char *folder, struct op_text *text, struct op_error *err)
{
	const mode_t both = S_IRUSR | S_IWUSR;
	CLEANUP(listing_free) struct listing listing = { 0 };
	int result = 0;

	listing.count =
		scandirat(dir, *folder ? folder : ".", &listing.entries, may_be_setting, alphasort);
	if (listing.count < 0)
		return op_fail_errno(err, "cannot list the settings");
	for (int i = 0; i < listing.count && result == 0; i++) {
		const char *path = OPFS_PATH("%s%s", folder, listing.entries[i]->d_name);
		struct stat status;

		if (fstatat(dir, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
			result = op_fail_errno(err, "%s", path);
		else if (S_ISDIR(status.st_mode) && !*folder)
			result = format_folder(dir, OPFS_PATH("%s/", path), text, err);
		else if (S_ISREG(status.st_mode) && (status.st_mode & both) == both)
			result = format_file(dir, path, text, err);
	}
	return result;
}

int opfs_settings_format(int dir, struct op_text *text, struct op_error *err)
{
	return format_folder(dir, "", text, err);
}

int opfs_settings_take(int dir, struct op_settings_file *settings, struct op_error *err)
{
	AUTO_TEXT struct op_text text = { 0 };
	const int result = opfs_settings_format(dir, &text, err);

	return result < 0 ? result : op_settings_file_parse(settings, text.data, text.size, err);
}

static const struct op_setting *find(const struct op_settings_file *file, const char *path)
{
	for (size_t i = 0; i < file->settings.count; i++)
		if (strcmp(file->settings.items[i].path, path) == 0)
			return &file->settings.items[i];
	return NULL;
}

static int check_paths(const struct op_settings_file *wanted, const struct op_settings_file *known,
                       struct op_error *err)
{
	for (size_t i = 0; i < wanted->settings.count; i++) {
		const struct op_setting *setting = &wanted->settings.items[i];

		if (!find(known, setting->path) && strcmp(setting->path, "enable") != 0)
			return op_fail(
				err, ENOENT,
				"line %u: '%s' is not a setting of this instance; 'opfs save' "
				"lists those that are",
				setting->line, setting->path);
	}
	return 0;
}

/* After `=`, a file takes back a process, cgroup or event that has gone since it showed it. */
static int set_as_shown(int dir, const struct op_setting *old, struct op_error *err)
{
	AUTO_TEXT struct op_text value = { 0 };

	op_text_printf(&value, "=%s", old->value);
	if ((strcmp(old->path, "pids") == 0 || strcmp(old->path, "cgroup") == 0 ||
	     op_ends_with(old->path, "/event")) &&
	    !value.failed && opfs_set(dir, old->path, op_text_string(&value), NULL) == 0)
		return 0;
	return opfs_set(dir, old->path, old->value, err);
}

static void put_back(int dir, const struct op_setting *old)
{
	struct op_error err;

	if (old && set_as_shown(dir, old, &err) < 0 &&
	    opfs_holds(dir, old->path, old->value, NULL) != 1)
		opfs_say("could not put back %s=%s: %s", old->path, old->value, err.text);
}

void opfs_settings_restore(int dir, const struct op_settings_file *before)
{
	for (size_t i = 0; i < before->settings.count; i++)
		put_back(dir, &before->settings.items[i]);
}

/* `pids` goes late, since a number that is put back may by then be another process's. */
static int stage_of(const struct op_setting *setting)
{
	return strcmp(setting->path, "enable") == 0 ? 2 : strcmp(setting->path, "pids") == 0;
}

static int by_stage(const void *left, const void *right)
{
	const struct op_setting *a = left;
	const struct op_setting *b = right;

	return stage_of(a) - stage_of(b) ?: (a->line > b->line) - (a->line < b->line);
}

int opfs_settings_apply(int dir, struct op_settings_file *wanted, struct op_error *err)
{
	AUTO_SETTINGS_FILE struct op_settings_file before = { 0 };
	struct op_setting *settings = wanted->settings.items;
	size_t tried = 0;
	int result = opfs_settings_take(dir, &before, err);

	if (result == 0)
		result = check_paths(wanted, &before, err);
	if (result < 0)
		return result;
	qsort(settings, wanted->settings.count, sizeof(*settings), by_stage);
	while (result == 0 && tried < wanted->settings.count) {
		const struct op_setting *setting = &settings[tried++];
		const struct op_setting *old = find(&before, setting->path);

		result = opfs_set(dir, setting->path, setting->value, err);
		if (result < 0 && old && strcmp(old->value, setting->value) == 0)
			result = set_as_shown(dir, old, err);
	}
	if (result == 0)
		return 0;
	const struct op_setting *refused = &settings[tried - 1];
	const bool adorned = strpbrk(refused->value, "\"'#;");

	op_error_prefix(err, "line %u%s", refused->line,
	                adorned ? " (quotes and comments are part of a value)" : "");
	/* The refused file too: a refusal leaves a target at `none`. */
	for (size_t i = 0; i < tried; i++)
		put_back(dir, find(&before, settings[i].path));
	return result;
}
