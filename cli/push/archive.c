#include "cli/push/archive.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "cli/opfs/cli.h"
#include "cli/opfs/disk.h"
#include "cli/opfs/files.h"

#define TIME_PATTERN                                                                               \
	"[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]T[0-9][0-9][0-9][0-9][0-9][0-9].[0-9][0-9][0-9]Z"

int push_archive_prepare(const struct push_options *options, struct op_error *err)
{
	if (mkdir(options->directory, S_IRWXU) < 0 && errno != EEXIST)
		return op_fail_errno(err, "cannot make %s", options->directory);
	AUTO_CLOSE int dir = open(options->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0 || access(options->directory, W_OK | X_OK) < 0)
		return op_fail_errno(err, "cannot write in %s", options->directory);
	return 0;
}

/* Removes only files that match. `newest` stays, even if the clock has been set back. */
static void prune(const struct push_options *options, const char *pattern, const char *newest)
{
	AUTO_CLOSE int dir = open(options->directory, O_PATH | O_CLOEXEC);
	struct dirent **entries = NULL;
	int count = dir < 0 ? -1 : scandirat(dir, ".", &entries, NULL, alphasort);
	int failure = count < 0 ? errno : 0;
	uint64_t kept = 1;

	while (count-- > 0) {
		const char *name = entries[count]->d_name;

		if (fnmatch(pattern, name, 0) == 0 && strcmp(name, newest) != 0 &&
		    kept++ >= options->keep && unlinkat(dir, name, 0) < 0)
			failure = errno;
		free(entries[count]);
	}
	free(entries);
	if (failure)
		opfs_failed_system(failure, "cannot remove old profiles from %s",
		                   options->directory);
}

int push_archive_add(const struct push_options *options, const struct push_profile *profile,
                     struct op_error *err)
{
	char from[PUSH_TIME_MAX];
	const char *ending = profile->counter ? OPFS_PATH(".%u.pb.gz", profile->counter) : ".pb.gz";
	const char *name = OPFS_PATH("%s-%s%s", options->name,
	                             push_format_time(from, profile->from_ns), ending);
	AUTO_TEXT struct op_text path = { 0 };

	op_text_printf(&path, "%s/%s", options->directory, name);
	if (path.failed)
		return op_fail_memory(err);
	const int result = opfs_write_file(op_text_string(&path), &profile->pprof, err);

	if (result == 0)
		prune(options, OPFS_PATH("%s-" TIME_PATTERN "%s", options->name, ending), name);
	return result;
}
