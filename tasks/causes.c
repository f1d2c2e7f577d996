#include "tasks/causes.h"

#include "tasks/proc_request.h"
#include "tasks/process.h"

enum op_cause op_why_no_thread(const struct op_tasks *tasks, const struct op_sample *sample)
{
	const bool in_pid_namespace = tasks->idle.version == tasks->nobody.version;

	if (!sample->pid)
		return in_pid_namespace ? OP_CAUSE_OTHER_NAMESPACE : OP_CAUSE_UNMAPPED;
	if (sample->pid == UINT32_MAX)
		return OP_CAUSE_PROCESS_GONE;
	return tasks->budget.refusals ? OP_CAUSE_TASK_BUDGET : OP_CAUSE_NO_MEMORY;
}

enum op_cause op_why_unmapped(const struct op_tasks *tasks, const struct op_process *process)
{
	if (process->unread)
		return process->unread;
	if (process->request && op_process_is_stale(tasks, process))
		return OP_CAUSE_PROC_LATE;
	/* There may have been no room for the process itself when its fork or exec came. */
	return !process->known_at && tasks->budget.refusals ? OP_CAUSE_TASK_BUDGET
	                                                    : OP_CAUSE_UNMAPPED;
}

enum op_cause op_why_no_rules(const struct op_image *image)
{
	const struct op_file_image *elf = op_file_image_of(image);

	if (!elf)
		return OP_CAUSE_JIT_FRAME;
	if (!op_file_image_is_resolved(elf))
		return OP_CAUSE_FILE_STALLED;
	if (!elf->file)
		return elf->cause;
	const struct op_file_index *file_index = &elf->file->indexes[OP_INDEX_KIND_UNWIND];

	return file_index->state == OP_FILE_INDEX_PENDING ? OP_CAUSE_RULES_LATE : file_index->cause;
}
