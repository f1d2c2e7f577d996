#include "tasks/cgroup_paths.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/vector.h"
#include "proc/cgroup.h"
#include "symbols/async.h"

enum {
	CGROUPS_MAX = 1 << 17,
	PURGE_SLACK = 4096,
	LEAF_LINKS = 2,
};

struct entry {
	uint64_t id;
	bool used;   /* since the last purge */
	char path[]; /* empty if it cannot be found */
};

/* A cgroup's id is the inode number of its directory. */
struct op_cgroup_scan {
	struct op_async async;
	OP_VECTOR(struct cgroup {
		uint64_t id;
		const char *path;
		bool has_children;
	})
	found;
	struct op_arena strings;
};

static void add_cgroup(struct op_cgroup_scan *scan, int root, const char *path)
{
	struct stat status;

	if (scan->found.count >= CGROUPS_MAX || fstatat(root, path[1] ? path + 1 : ".", &status, 0))
		return;
	const struct cgroup cgroup = { status.st_ino, op_arena_string(&scan->strings, path),
		                       status.st_nlink != LEAF_LINKS };

	if (cgroup.path)
		(void)OP_VECTOR_PUSH(&scan->found, cgroup);
}

static void add_children(struct op_cgroup_scan *scan, int root, const char *parent)
{
	char path[PATH_MAX];
	AUTO_CLOSE int fd =
		openat(root, parent[1] ? parent + 1 : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSEDIR DIR *folder = fd < 0 ? NULL : fdopendir(fd);

	if (!folder)
		return;
	op_take_fd(&fd);
	for (const struct dirent *entry; (entry = readdir(folder));) {
		if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") ||
		    !strcmp(entry->d_name, ".."))
			continue;
		if (snprintf(path, sizeof(path), "%s/%s", parent[1] ? parent : "", entry->d_name) <
		    PATH_MAX)
			add_cgroup(scan, root, path);
	}
}

static void walk(struct op_async *async)
{
	struct op_cgroup_scan *scan = CONTAINER_OF(async, struct op_cgroup_scan, async);
	AUTO_TEXT struct op_text mount = { 0 };
	AUTO_CLOSE int root = op_cgroup_root(&mount, NULL) < 0
	                              ? -1
	                              : open(op_text_string(&mount), O_PATH | O_CLOEXEC);

	if (root >= 0)
		add_cgroup(scan, root, "/");
	for (size_t i = 0; i < scan->found.count; i++)
		if (scan->found.items[i].has_children)
			add_children(scan, root, scan->found.items[i].path);
}

static void clear(struct op_async *async)
{
	struct op_cgroup_scan *scan = CONTAINER_OF(async, struct op_cgroup_scan, async);

	free(scan->found.items);
	op_arena_free(&scan->strings);
}

void op_cgroup_paths_watch(struct op_cgroup_paths *paths, struct op_symbolizer *symbolizer)
{
	paths->symbolizer = symbolizer;
	paths->scan = malloc(sizeof(*paths->scan));
	if (!paths->scan)
		return;
	*paths->scan = (struct op_cgroup_scan){ { .work = walk, .clear = clear } };
	op_async_send(&paths->scan->async, symbolizer, op_queue_key(OP_QUEUE_SYSTEM, 1));
}

/* What is dropped here and still exists is found again. */
static void purge(struct op_cgroup_paths *paths, bool all)
{
	struct op_map kept = { 0 };
	struct entry *entry;

	for (size_t at = 0; (entry = op_map_next(&paths->entries, &at));) {
		if (!all && entry->used && op_map_put(&kept, entry->id, entry))
			entry->used = false;
		else
			free(entry);
	}
	op_map_free(&paths->entries);
	paths->entries = kept;
	paths->purge_at = kept.count + kept.count / 2;
}

void op_cgroup_paths_free(struct op_cgroup_paths *paths)
{
	if (paths->scan)
		op_async_put(&TAKE(paths->scan)->async);
	purge(paths, true);
}

void op_cgroup_paths_add(struct op_cgroup_paths *paths, uint64_t id, const char *path)
{
	if (paths->entries.count >= MIN(paths->purge_at, CGROUPS_MAX) + PURGE_SLACK)
		purge(paths, false);
	const size_t size = strnlen(path, PATH_MAX);
	struct entry *old = op_map_get(&paths->entries, id);
	struct entry *entry = calloc(1, sizeof(*entry) + size + 1);

	if (!entry || !op_map_put(&paths->entries, id, entry)) {
		free(entry);
		return;
	}
	entry->id = id;
	entry->used = true;
	memcpy(entry->path, path, size);
	free(old);
}

/* Adds the cgroups of a finished scan, and returns the time at which it was queued. */
static uint64_t collect(struct op_cgroup_paths *paths)
{
	struct op_cgroup_scan *scan = TAKE(paths->scan);
	const uint64_t queued_at = scan->async.queued_at;

	paths->purge_at = MAX(paths->purge_at, 2 * scan->found.count);
	for (size_t i = 0; i < scan->found.count; i++)
		op_cgroup_paths_add(paths, scan->found.items[i].id, scan->found.items[i].path);
	op_async_put(&scan->async);
	return queued_at;
}

const char *op_cgroup_paths_find(struct op_cgroup_paths *paths, uint64_t id, uint64_t time,
                                 uint64_t *queued_at)
{
	struct entry *entry = op_map_get(&paths->entries, id);

	*queued_at = 0;
	if (!entry && paths->scan && op_async_is_done(&paths->scan->async)) {
		if (collect(paths) >= time && !op_map_get(&paths->entries, id))
			op_cgroup_paths_add(paths, id, "");
		entry = op_map_get(&paths->entries, id);
	}
	if (entry) {
		entry->used = true;
		return entry->path[0] ? entry->path : NULL;
	}
	if (paths->symbolizer && !paths->scan)
		op_cgroup_paths_watch(paths, paths->symbolizer);
	if (paths->scan)
		*queued_at = paths->scan->async.queued_at;
	return NULL;
}
