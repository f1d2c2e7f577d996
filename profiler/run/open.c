#include "profiler/run/open.h"

#include "profiler/settings/targets.h"

static int new_source(struct op_source **source, const struct op_plan *plan, struct op_error *err)
{
	const struct op_machine *machine = plan->machine;

	if (machine->recording)
		return op_replay_new(source, machine->recording, machine->pmu, plan->counters, err);
	return op_live_new(source, machine->pmu, &plan->live, machine->cpu_end, err);
}

/* For a run whose events are its cgroup's. Later children are in FORK records. */
static int scan_pids(const struct op_plan *plan, struct op_tasks *tasks, struct op_error *err)
{
	CLEANUP(op_process_tree_free) struct op_process_tree tree = { plan->live.child_filter };
	int result = 0;

	for (uint32_t i = 0; i < plan->pid_count; i++)
		if (!op_process_tree_add(&tree, plan->pids[i]))
			return op_fail_memory(err);
	if (plan->settings.children == OP_CHILDREN_ALL)
		result = op_process_tree_scan(&tree, err);
	return result < 0 ? result
	                  : op_tasks_scan_proc(tasks, tree.pids.items, tree.pids.count, err);
}

static int scan_targets(const struct op_plan *plan, struct op_source *source,
                        struct op_tasks *tasks, struct op_error *err)
{
	const struct op_source_info *info = source->ops->info(source);
	struct op_members members = { 0 };

	if (plan->live.pid_count)
		return op_tasks_scan_proc(tasks, info->pids, info->pid_count, err);
	if (plan->pid_count)
		return scan_pids(plan, tasks, err);
	if (!plan->cgroup[0])
		return op_tasks_scan_proc(tasks, NULL, 0, err);
	op_target_list_members(plan->live.cgroup, &members);

	const int result = members.pids.count ? op_tasks_scan_proc(tasks, members.pids.items,
	                                                           members.pids.count, err)
	                                      : 0;

	free(members.pids.items);
	return result;
}

int op_run_open_pipeline(struct op_pipeline **pipeline, const struct op_plan *plan,
                         struct op_results *results, struct op_error *err)
{
	struct op_source *source;
	int result = new_source(&source, plan, err);

	if (result < 0 || (result = op_pipeline_new(pipeline, plan, results, source, err)) < 0)
		return result;
	if (!op_source_has(source, OP_SOURCE_HAS_PROC) || !op_plan_has_samples(plan))
		return 0;
	struct op_tasks *tasks = (*pipeline)->recorder.tasks;

	op_tasks_use_walkers(tasks, source->walkers);
	if ((result = scan_targets(plan, source, tasks, err)) == 0)
		op_tasks_await_walkers(tasks);
	return result;
}
