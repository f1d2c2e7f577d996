/* Opens mapped files as soon as an MMAP record is read: a short-lived process may exit first. */
#include "tasks/early_open.h"

#include "tasks/proc_request.h"
#include "tasks/vma.h"

static bool is_anonymous_code(const struct op_sideband *sideband)
{
	return sideband->kind == OP_MMAP && op_is_anonymous(sideband->name);
}

/* Of a process's anonymous mappings, which may be many, only one at a time is opened early. */
static uint64_t key_of(const struct op_sideband *sideband)
{
	if (is_anonymous_code(sideband))
		return sideband->pid;
	return op_hash_mix(sideband->time + sideband->kind,
	                   sideband->kind == OP_MMAP ? sideband->map.start + sideband->tid
	                                             : sideband->tid);
}

static bool is_of_interest(const struct op_tasks *tasks, const struct op_sideband *sideband)
{
	if (tasks->options.replay)
		return false;
	if (sideband->kind == OP_SIDEBAND_FORK)
		return sideband->pid == sideband->tid || tasks->options.inner_ids;
	if (sideband->kind != OP_MMAP || !sideband->map.executable)
		return sideband->kind == OP_SIDEBAND_EXEC;
	if (!is_anonymous_code(sideband))
		return sideband->map.inode && !sideband->map.build_id.size;
	const struct op_process *process = op_map_get(&tasks->processes, sideband->pid);

	return !process || !process->perf_map;
}

void op_tasks_open_early(struct op_tasks *tasks, const struct op_sideband *sideband)
{
	const size_t bytes = sizeof(struct op_early_open) + op_file_image_bytes(sideband->name);

	if (!is_of_interest(tasks, sideband) || tasks->budget.left < bytes)
		return;
	const uint64_t key = key_of(sideband);
	struct op_early_open *early_open =
		op_map_get(&tasks->early_open_keys, key) ? NULL : malloc(sizeof(*early_open));

	if (!early_open || !op_map_put(&tasks->early_open_keys, key, early_open)) {
		free(early_open);
		return;
	}
	tasks->budget.left -= bytes;
	*early_open = (struct op_early_open){
		.key = key, .time = sideband->time, .pid = sideband->pid, .bytes = bytes
	};
	LIST_INSERT_HEAD(&tasks->early_opens, early_open, link);
	if (is_anonymous_code(sideband)) {
		early_open->image = op_vma_perf_map(tasks, sideband->pid, sideband->time, NULL);
	} else if (sideband->kind == OP_MMAP) {
		early_open->start = sideband->map.start;
		early_open->end = sideband->map.start + sideband->map.size;
		early_open->image = op_vma_open_image(tasks, sideband);
		if (early_open->image)
			op_image_open_start(early_open->image);
		/* An interpreter runs its first function long before the merge gets here. */
		early_open->interpreter = op_interpreter_new(
			tasks, sideband->pid, NULL,
			&(struct op_mapping){ early_open->image, early_open->start, early_open->end,
		                              sideband->map.offset });
	} else if (sideband->pid == sideband->tid) {
		early_open->end = UINT64_MAX;
	}
	if (sideband->kind == OP_SIDEBAND_FORK && tasks->options.inner_ids)
		early_open->request = op_proc_request_send(tasks, sideband->tid, OP_PROC_IDS);
}

struct op_early_open *op_early_open_find(struct op_tasks *tasks, const struct op_sideband *sideband)
{
	struct op_early_open *early_open =
		tasks->early_open_keys.count ? op_map_get(&tasks->early_open_keys, key_of(sideband))
					     : NULL;

	return early_open && early_open->time == sideband->time && early_open->pid == sideband->pid
	               ? early_open
	               : NULL;
}

struct op_invocation *op_tasks_expect_invocation(struct op_tasks *tasks,
                                                 const struct op_sideband *exec)
{
	struct op_early_open *early_open = op_early_open_find(tasks, exec);

	if (!early_open || early_open->invocation)
		return NULL;
	return early_open->invocation = op_invocation_new();
}

void op_early_open_drop(struct op_tasks *tasks, struct op_early_open *early_open)
{
	if (!early_open)
		return;
	LIST_REMOVE(early_open, link);
	op_map_remove(&tasks->early_open_keys, early_open->key);
	op_image_put(early_open->image);
	op_interpreter_drop(tasks, &early_open->interpreter);
	op_proc_request_drop(&early_open->request);
	op_invocation_drop(&early_open->invocation);
	tasks->budget.left += early_open->bytes;
	free(early_open);
}

void op_early_opens_expire(struct op_tasks *tasks, uint64_t horizon)
{
	for (struct op_early_open *early_open = LIST_FIRST(&tasks->early_opens), *next; early_open;
	     early_open = next) {
		next = LIST_NEXT(early_open, link);
		if (early_open->time < horizon || horizon == UINT64_MAX)
			op_early_open_drop(tasks, early_open);
	}
}
