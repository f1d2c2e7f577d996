#include "sources/live/process_tree.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"

enum {
	/* Parents that were read at different moments can form a cycle, once pids are reused. */
	MAX_GENERATIONS = 1 << 16,
	LINKS_OF_FOLDER = 2, /* to which each subfolder adds one */
};

/* Their addresses are the values in `seen`. */
static char member, rejected, unrelated;

struct lineage {
	OP_VECTOR(uint32_t) pids;
};

/* Unlike stat, the status file does not wait for a process that is stuck in exec. */
int op_task_stat_read(uint32_t pid, uint32_t tid, struct op_task_stat *stat)
{
	AUTO_TEXT struct op_text text = { 0 };
	char path[48];

	snprintf(path, sizeof(path), "/proc/%u/task/%u/status", pid, tid);

	const int result = op_read_file(AT_FDCWD, path, MIB, &text);
	const char *status = op_text_string(&text);

	if (result < 0)
		return result == -ENOENT ? -ESRCH : result;
	stat->state = *op_after(status, "\nState:\t");
	stat->parent = (uint32_t)strtoul(op_after(status, "\nPPid:"), NULL, 10);
	stat->resident_pages =
		strtoull(op_after(status, "\nVmRSS:"), NULL, 10) * KIB / (uint32_t)getpagesize();
	return stat->state ? 0 : -EPROTO;
}

bool op_process_tree_add(struct op_process_tree *tree, uint32_t pid)
{
	return op_map_get(&tree->seen, pid) == &member ||
	       (OP_VECTOR_PUSH(&tree->pids, pid) && op_map_put(&tree->seen, pid, &member));
}

/* Judges a process and those of its ancestors that have not been judged. Returns 0 or -errno. */
static int judge(struct op_process_tree *tree, uint32_t pid, struct lineage *lineage)
{
	const struct op_child_filter *filter = &tree->filter;
	const uint32_t own = (uint32_t)getpid();
	const char *ancestor;

	lineage->pids.count = 0;
	while (!(ancestor = op_map_get(&tree->seen, pid)) && pid && pid != own &&
	       pid != filter->client) {
		struct op_task_stat stat;
		const int result = op_task_stat_read(pid, pid, &stat);

		/* An orphan is judged by its new parent at the next scan. */
		if (result == -ESRCH || result == -EACCES || result == -EPERM ||
		    lineage->pids.count == MAX_GENERATIONS)
			return 0;
		if (result < 0)
			return result;
		if (!OP_VECTOR_PUSH(&lineage->pids, pid))
			return -ENOMEM;
		pid = stat.parent;
	}
	const bool descends = ancestor && ancestor != &unrelated;

	while (lineage->pids.count) {
		pid = lineage->pids.items[--lineage->pids.count];

		const bool accepted =
			descends && (!filter->is_within || filter->is_within(pid, filter->cgroup));

		if (accepted ? !op_process_tree_add(tree, pid)
		             : !op_map_put(&tree->seen, pid, descends ? &rejected : &unrelated))
			return -ENOMEM;
	}
	return 0;
}

static int scan(struct op_process_tree *tree, struct lineage *lineage)
{
	const bool too_old = tree->filter.children == OP_CHILDREN_NEW && !tree->scanned;
	AUTO_CLOSEDIR DIR *proc = opendir("/proc");
	int result = 0;

	if (!proc)
		return op_negative(errno);
	for (const struct dirent *entry; result == 0 && (errno = 0, entry = readdir(proc));) {
		const uint32_t pid = (uint32_t)strtoul(entry->d_name, NULL, 10);

		if (!pid || op_map_get(&tree->seen, pid))
			continue;
		if (too_old)
			result = op_map_put(&tree->seen, pid, &unrelated) ? 0 : -ENOMEM;
		else
			result = judge(tree, pid, lineage);
	}
	return result < 0 ? result : -errno;
}

/* Only for one thread is an empty list of children certain, and not every kernel has the list. */
static bool has_no_child(uint32_t pid)
{
	AUTO_TEXT struct op_text children = { 0 };
	char path[48];
	struct stat threads;

	snprintf(path, sizeof(path), "/proc/%u/task", pid);
	if (stat(path, &threads) < 0 || threads.st_nlink != LINKS_OF_FOLDER + 1)
		return false;
	snprintf(path, sizeof(path), "/proc/%u/task/%u/children", pid, pid);
	return op_read_file(AT_FDCWD, path, KIB, &children) == 0 && !children.size;
}

/* A scan reads a file of every process on the machine, which a command about to start can spare. */
static bool needs_scan(const struct op_process_tree *tree)
{
	return tree->filter.children != OP_CHILDREN_NONE &&
	       !(tree->pids.count == 1 && has_no_child(tree->pids.items[0]));
}

int op_process_tree_scan(struct op_process_tree *tree, struct op_error *err)
{
	struct lineage lineage = { 0 };
	const int result = needs_scan(tree) ? scan(tree, &lineage) : 0;

	free(lineage.pids.items);
	tree->scanned = true;
	return result < 0 ? op_fail_system(err, -result, "cannot look for children in /proc") : 0;
}

void op_process_tree_free(struct op_process_tree *tree)
{
	free(tree->pids.items);
	op_map_free(&tree->seen);
}
