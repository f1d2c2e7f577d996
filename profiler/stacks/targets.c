#include "profiler/stacks/targets.h"

#include <stdio.h>

#include "profiler/settings/pids.h"
#include "profiler/settings/targets.h"
#include "sources/live/process_tree.h"

static int add_named(struct op_process_tree *tree, const struct op_settings *settings,
                     struct op_error *err)
{
	const struct op_pids *pids = &settings->pids;
	const char *cgroup = tree->filter.cgroup;

	for (uint32_t i = 0; i < pids->count; i++)
		if (op_pid_lives(&pids->items[i]) &&
		    (!*cgroup || op_pid_is_within(pids->items[i].pid, cgroup)) &&
		    !op_process_tree_add(tree, pids->items[i].pid))
			return op_fail_memory(err);
	if (!tree->pids.count)
		return op_fail(err, ESRCH, "pid %u%s has gone%s; write others to pids, or all",
		               pids->items[0].shown, pids->count > 1 ? ", like the rest," : "",
		               *cgroup ? ", or is outside the cgroup" : "");
	if (pids->client.pid && op_pid_lives(&pids->client))
		tree->filter.client = pids->client.pid;
	return settings->children == OP_CHILDREN_ALL ? op_process_tree_scan(tree, err) : 0;
}

static bool add_other(struct op_process_tree *tree, uint32_t pid)
{
	return !pid || pid == (uint32_t)getpid() || op_process_tree_add(tree, pid);
}

static int add_members(struct op_process_tree *tree, int cgroup, struct op_error *err)
{
	struct op_members members = { 0 };
	bool added = true;

	op_target_list_members(cgroup, &members);
	for (size_t i = 0; i < members.pids.count && added; i++)
		added = add_other(tree, members.pids.items[i]);
	free(members.pids.items);
	return added ? 0 : op_fail_memory(err);
}

static int add_all(struct op_process_tree *tree, struct op_error *err)
{
	AUTO_CLOSEDIR DIR *proc = opendir("/proc");

	if (!proc)
		return op_fail_errno(err, "cannot list /proc");
	for (const struct dirent *entry; (entry = readdir(proc));)
		if (!add_other(tree, (uint32_t)strtoul(entry->d_name, NULL, 10)))
			return op_fail_memory(err);
	return 0;
}

int op_targets_list(struct op_targets *targets, const struct op_settings *settings,
                    const struct op_limits *limits, struct op_error *err)
{
	const char *top = limits->cgroup;
	const char *below = strcmp(settings->cgroup.path, "/") == 0 ? "" : settings->cgroup.path;
	const bool no_pids = !settings->pids.all && !settings->pids.count;
	AUTO_CLOSE int cgroup = -1;

	if (no_pids || (!settings->cgroup.all && !settings->cgroup.path[0]))
		return op_fail(err, ESRCH, "%s reads none; write a target or all to it",
		               no_pids ? "pids" : "cgroup");
	snprintf(targets->cgroup, sizeof(targets->cgroup), "%s%s", top, below);
	if (targets->cgroup[0] && (cgroup = op_target_open_cgroup(top, below, err)) < 0)
		return cgroup;

	CLEANUP(op_process_tree_free)
	struct op_process_tree tree = { { OP_CHILDREN_ALL, cgroup >= 0 ? op_pid_is_within : NULL,
		                          targets->cgroup } };
	int result = !settings->pids.all ? add_named(&tree, settings, err)
	             : cgroup >= 0       ? add_members(&tree, cgroup, err)
	                                 : add_all(&tree, err);

	for (size_t i = 0; i < tree.pids.count && result == 0; i++) {
		struct op_pid found;

		result = op_pid_find(&(struct op_pid_view){ 0 }, tree.pids.items[i], &found, NULL);
		/* One that is stuck in exec still has a state and kernel frames. */
		if (result == -ETIMEDOUT)
			result = 0;
		if (result == 0 && !OP_VECTOR_PUSH(&targets->processes, found))
			return op_fail_memory(err);
		/* It has gone, or is hidden. */
		if (result == -ESRCH || result == -EINVAL || result == -EACCES || result == -EPERM)
			result = 0;
		if (result < 0)
			return op_fail_system(err, -result, "cannot look at a process in /proc");
	}
	return result;
}

void op_targets_free(struct op_targets *targets)
{
	free(targets->processes.items);
}
