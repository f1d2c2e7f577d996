#include "tasks/inspect.h"

#include "tasks/process.h"

bool op_tasks_interpreter(struct op_tasks *tasks, uint32_t pid, struct op_remote_target *target)
{
	struct op_process *process = op_process_followed(tasks, pid);
	uint64_t queued_at;

	if (!process || tasks->options.runtime_frames == OP_RUNTIME_FRAMES_OFF)
		return false;
	const struct op_interpreter *interpreter = op_interpreter_of(tasks, process, &queued_at);

	if (interpreter)
		*target = (struct op_remote_target){ interpreter->build.language,
			                             interpreter->build.target };
	return interpreter;
}

bool op_tasks_has_jit(const struct op_tasks *tasks, uint32_t pid)
{
	const struct op_process *process = op_process_followed(tasks, pid);

	return process && process->jit;
}

struct op_image *op_tasks_program(const struct op_tasks *tasks, uint32_t pid)
{
	const struct op_process *process = op_process_followed(tasks, pid);

	return process ? process->exe : NULL;
}

uint32_t op_tasks_next_pid(const struct op_tasks *tasks, size_t *at)
{
	for (const struct op_process *process; (process = op_map_next(&tasks->processes, at));)
		if (process->alive && !process->untracked && process->pid)
			return process->pid;
	return 0;
}

uint32_t op_tasks_next_tid(const struct op_tasks *tasks, uint32_t pid, uint32_t tid)
{
	const struct op_process *process = op_map_get(&tasks->processes, pid);
	const struct op_thread *last = tid ? op_thread_find(tasks, pid, tid) : NULL;
	const struct op_thread *next = last              ? LIST_NEXT(last, sibling)
	                               : process && !tid ? LIST_FIRST(&process->threads)
	                                                 : NULL;

	return next ? next->tid : 0;
}

void op_tasks_forget(struct op_tasks *tasks, uint32_t pid)
{
	struct op_process *process = op_map_get(&tasks->processes, pid);

	if (process)
		op_process_forget(tasks, process);
}
