/* What cannot wait for a change's turn: short processes are gone by then. */
#include "tasks/internal.h"

static bool is_anonymous_code(const struct op_change *change)
{
	return change->kind == OP_CHANGE_MAP && op_is_anonymous(change->name);
}

/* Of a process's anonymous mappings, which may be many, only one at a time is noticed. */
static uint64_t key_of(const struct op_change *change)
{
	if (is_anonymous_code(change))
		return change->pid;
	return op_hash_mix(change->time + change->kind, change->kind == OP_CHANGE_MAP
	                                                        ? change->map.start + change->tid
	                                                        : change->tid);
}

static bool is_of_interest(const struct op_tasks *tasks, const struct op_change *change)
{
	if (tasks->options.replay)
		return false;
	if (change->kind == OP_CHANGE_FORK)
		return change->pid == change->tid || tasks->options.inner_ids;
	if (change->kind != OP_CHANGE_MAP || !change->map.executable)
		return change->kind == OP_CHANGE_EXEC;
	if (!is_anonymous_code(change))
		return change->map.inode && !change->map.build_id.size;
	const struct op_process *process = op_map_get(&tasks->processes, change->pid);

	return !process || !process->jit;
}

void op_tasks_notice(struct op_tasks *tasks, const struct op_change *change)
{
	const size_t bytes =
		sizeof(struct op_notice) + sizeof(struct op_image) + strlen(change->name);

	if (!is_of_interest(tasks, change) || tasks->budget.left < bytes)
		return;
	const uint64_t key = key_of(change);
	struct op_notice *notice =
		op_map_get(&tasks->notice_keys, key) ? NULL : malloc(sizeof(*notice));

	if (!notice || !op_map_put(&tasks->notice_keys, key, notice)) {
		free(notice);
		return;
	}
	tasks->budget.left -= bytes;
	*notice = (struct op_notice){
		.key = key, .time = change->time, .pid = change->pid, .bytes = bytes
	};
	LIST_INSERT_HEAD(&tasks->notices, notice, link);
	if (is_anonymous_code(change)) {
		notice->image = op_region_jit(tasks, change->pid, change->time, NULL);
	} else if (change->kind == OP_CHANGE_MAP) {
		notice->start = change->map.start;
		notice->end = change->map.start + change->map.size;
		notice->image = op_region_claim(tasks, change);
		if (notice->image)
			op_claim_ask(notice->image);
	} else if (change->pid == change->tid) {
		notice->end = UINT64_MAX;
	}
	if (change->kind == OP_CHANGE_FORK && tasks->options.inner_ids)
		notice->inquiry = op_inquiry_send(tasks, change->tid, OP_PROC_IDS);
}

struct op_notice *op_notice_find(struct op_tasks *tasks, const struct op_change *change)
{
	struct op_notice *notice =
		tasks->notice_keys.count ? op_map_get(&tasks->notice_keys, key_of(change)) : NULL;

	return notice && notice->time == change->time && notice->pid == change->pid ? notice : NULL;
}

void op_notice_drop(struct op_tasks *tasks, struct op_notice *notice)
{
	if (!notice)
		return;
	LIST_REMOVE(notice, link);
	op_map_remove(&tasks->notice_keys, notice->key);
	op_image_put(notice->image);
	op_inquiry_drop(&notice->inquiry);
	tasks->budget.left += notice->bytes;
	free(notice);
}

void op_notices_expire(struct op_tasks *tasks, uint64_t horizon)
{
	for (struct op_notice *notice = LIST_FIRST(&tasks->notices), *next; notice; notice = next) {
		next = LIST_NEXT(notice, link);
		if (notice->time < horizon || horizon == UINT64_MAX)
			op_notice_drop(tasks, notice);
	}
}
