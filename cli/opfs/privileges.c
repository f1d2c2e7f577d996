#include "cli/opfs/privileges.h"

#include <fcntl.h>
#include <fts.h>
#include <linux/capability.h>
#include <mntent.h>
#include <stdio.h>

#include "base/file.h"
#include "base/parse.h"
#include "cli/opfs/cli.h"
#include "cli/opfs/files.h"

enum {
	NAMED_MAX = 5,
};
#define LIST_MAX (64 * MIB)

struct search {
	uid_t uid;
	uint32_t found;
	struct op_text named;
};

/* perf_event uses a version 1 hierarchy that has its controller, or else the unified one. */
static int find_directory(const char *cgroup, struct op_text *path)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");

	if (!mounts)
		return op_negative(errno);
	for (const struct mntent *entry; (entry = getmntent(mounts));) {
		const bool own =
			strcmp(entry->mnt_type, "cgroup") == 0 && hasmntopt(entry, "perf_event");
		const size_t length = strlen(entry->mnt_dir);

		if (!own && (path->size || strcmp(entry->mnt_type, "cgroup2") != 0))
			continue;
		/* Another mount may hide it. */
		if (access(entry->mnt_dir, F_OK) < 0)
			continue;
		const bool whole = strncmp(cgroup, entry->mnt_dir, length) == 0 &&
		                   (cgroup[length] == '/' || !cgroup[length]);

		path->size = 0;
		op_text_printf(path, "%s/%s", whole ? "" : entry->mnt_dir, cgroup);
	}
	endmntent(mounts);
	if (path->failed)
		return -ENOMEM;
	return path->size ? 0 : -ENOENT;
}

/* The first of the real, effective, saved and filesystem ids that is not `uid`, or else that. */
static uid_t other_uid(const char *ids, uid_t uid)
{
	for (int i = 0; i < 4; i++) {
		char *end;
		const uid_t id = (uid_t)strtoul(ids, &end, 10);

		if (id != uid)
			return id;
		ids = end;
	}
	return uid;
}

static int look_at_process(struct search *search, const char *pid)
{
	AUTO_TEXT struct op_text text = { 0 };
	const int result = op_read_file(AT_FDCWD, OPFS_PATH("/proc/%s/status", pid), MIB, &text);

	if (result < 0)
		return result == -ENOENT || result == -ESRCH ? 0 : result;
	const char *status = op_text_string(&text);
	const char *name = op_after(status, "Name:\t");
	const uid_t uid = other_uid(op_after(status, "\nUid:"), search->uid);
	const uint64_t capabilities = strtoull(op_after(status, "\nCapPrm:"), NULL, 16);
	const char *other_user = OPFS_PATH("uid %u", uid);
	const char *reason = NULL;

	/* Root in a container can become any user, and has some capabilities, but not this one. */
	if (search->uid == 0)
		reason = capabilities & CAP_TO_MASK(CAP_SYS_ADMIN) ? "has CAP_SYS_ADMIN" : NULL;
	else if (uid != search->uid)
		reason = uid ? other_user : "root";
	else if (capabilities)
		reason = "has capabilities";
	if (!reason)
		return 0;
	if (search->found++ < NAMED_MAX)
		op_text_printf(&search->named, "%s%.*s (pid %s, %s)", search->found > 1 ? ", " : "",
		               (int)strcspn(name, "\n"), name, pid, reason);
	return 0;
}

static int look_at_cgroup(struct search *search, const char *directory)
{
	AUTO_CLOSE int dir = open(directory, O_PATH | O_CLOEXEC);
	AUTO_TEXT struct op_text pids = { 0 };
	int result =
		dir < 0 ? op_negative(errno) : op_read_file(dir, "cgroup.procs", LIST_MAX, &pids);

	/* A threaded cgroup lists no processes. */
	if (result == -EOPNOTSUPP)
		result = op_read_file(dir, "cgroup.threads", LIST_MAX, &pids);
	if (result < 0)
		return result == -ENOENT ? 0 : result;
	op_text_string(&pids);
	for (char *list = pids.data, *pid; result == 0 && (pid = op_next_item(&list));)
		result = look_at_process(search, pid);
	return result;
}

static int look_below(struct search *search, char *top)
{
	FTS *walk = fts_open((char *[]){ top, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	int result = 0;

	if (!walk)
		return op_negative(errno);
	while (result == 0) {
		errno = 0;
		const FTSENT *entry = fts_read(walk);

		if (!entry) {
			result = -errno;
			break;
		}
		if (entry->fts_info == FTS_D)
			result = look_at_cgroup(search, entry->fts_path);
		else if (entry->fts_errno != ENOENT || entry->fts_level == FTS_ROOTLEVEL)
			result = -entry->fts_errno;
	}
	fts_close(walk);
	return result;
}

void opfs_warn_of_privileged(const char *cgroup, uid_t uid)
{
	AUTO_TEXT struct op_text directory = { 0 };
	struct search search = { .uid = uid };
	int result = find_directory(cgroup, &directory);

	op_text_string(&directory);
	if (result == 0)
		result = look_below(&search, directory.data);
	if (search.found)
		opfs_say("warning: %s holds %u process%s more privileged than %s, who will see "
		         "what %s: %s%s",
		         cgroup, search.found, search.found == 1 ? "" : "es",
		         uid ? OPFS_PATH("uid %u", uid) : "root in a container",
		         search.found == 1 ? "it does" : "they do", op_text_string(&search.named),
		         search.found > NAMED_MAX ? ", ..." : "");
	if (result < 0)
		opfs_failed_system(-result, "warning: cannot tell whose processes %s holds",
		                   cgroup);
	op_text_free(&search.named);
}
