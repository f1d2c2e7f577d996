#include "tasks/process.h"

#include "runtimes/jit/kinds.h"
#include "symbols/perf_map.h"
#include "tasks/jit_dates.h"
#include "tasks/jit_stacks.h"
#include "tasks/proc_request.h"

static struct op_process *process_new(struct op_tasks *tasks, uint32_t pid)
{
	if (!op_budget_take(&tasks->budget, sizeof(struct op_process)))
		return NULL;
	struct op_process *process = malloc(sizeof(*process));

	if (!process || !op_map_put(&tasks->processes, pid, process)) {
		tasks->budget.left += sizeof(*process);
		free(process);
		return NULL;
	}
	*process = (struct op_process){ .pid = pid, .comm = OP_UNKNOWN_COMM };
	op_process_changed(tasks, process);
	return process;
}

static void finish_jit(struct op_process *process)
{
	if (process->perf_map && process->perf_map_due)
		op_perf_map_request(process->perf_map, OP_PERF_MAP_READ | OP_PERF_MAP_FINISH);
}

static void drop_jit(struct op_tasks *tasks, struct op_process *process)
{
	tasks->budget.left += process->jit ? op_jit_reader_bytes() : 0;
	op_jit_reader_free(TAKE(process->jit));
	process->jit_code_size = 0;
}

/*
 * The largest mapping is the runtime's. A small `node` may link libnode.so, and V8 maps a part of
 * its file a second time.
 */
static void look_for_jit(struct op_tasks *tasks, struct op_process *process,
                         const struct op_mapping *code)
{
	const enum op_jit_kind kind = op_jit_kind_of(op_image_path(code->image));

	if (kind == OP_JIT_KINDS || code->end - code->start <= process->jit_code_size)
		return;
	drop_jit(tasks, process);
	if (!op_budget_take(&tasks->budget, op_jit_reader_bytes()))
		return;
	process->jit_code_size = code->end - code->start;
	process->jit = op_jit_reader_new(&tasks->jit_readers, kind, process->pid,
	                                 code->start - code->offset);
	tasks->budget.left += process->jit ? 0 : op_jit_reader_bytes();
	/* In a run of the whole machine, a runtime that stays idle is to cost nothing. */
	if (process->jit && tasks->options.follow)
		op_jit_stacks_request(tasks, process);
	op_process_changed(tasks, process);
}

/*
 * A program that wants huge pages for its code copies it to anonymous memory at the same address.
 * A library's addresses may have been freed for a JIT, which no record tells; the program's never
 * are.
 */
static bool is_copy_of_program(const struct op_process *process, const struct op_vma *vma)
{
	const struct op_vma *old =
		vma->anonymous && vma->executable && process->exe
			? op_address_space_find(process->space, vma->mapping.start)
			: NULL;

	return old && old->executable && vma->mapping.end <= old->mapping.end &&
	       (op_file_image_same(old->mapping.image) ?: old->mapping.image) ==
	               (op_file_image_same(process->exe) ?: process->exe);
}

void op_process_map(struct op_tasks *tasks, struct op_process *process, struct op_vma vma)
{
	const uint64_t refusals = tasks->budget.refusals;

	if (vma.executable && vma.mapping.image &&
	    tasks->options.runtime_frames != OP_RUNTIME_FRAMES_OFF)
		look_for_jit(tasks, process, &vma.mapping);
	if (vma.executable && vma.mapping.image)
		op_look_for_jitdump(tasks, process, &vma.mapping);
	if (is_copy_of_program(process, &vma)) {
		op_image_put(vma.mapping.image);
		return;
	}
	if (vma.executable && vma.mapping.image)
		op_interpreters_map(tasks, process, &vma.mapping);
	op_address_space_map(&process->space, &tasks->budget, vma);
	if (tasks->budget.refusals != refusals)
		process->unread = OP_CAUSE_TASK_BUDGET;
}

/* A worker that is older than the run may have inherited what its master had loaded. */
static uint64_t earliest_load(const struct op_tasks *tasks, const struct op_process *process)
{
	const struct op_process *parent = op_map_get(&tasks->processes, process->parent);

	return !process->exec_at && parent && parent->exe && parent->program_since &&
	                       process->exe &&
	                       !strcmp(op_image_path(parent->exe), op_image_path(process->exe))
	               ? MIN(parent->program_since, process->program_since)
	               : process->program_since;
}

void op_process_add_invocation(struct op_tasks *tasks, struct op_process *process,
                               struct op_invocation **early)
{
	if (process->invocation || tasks->options.replay ||
	    !op_budget_allows(&tasks->budget, sizeof(*process->invocation)))
		return;
	process->invocation = early && *early ? TAKE(*early) : op_invocation_new();
	if (!process->invocation)
		return;
	process->invocation->program_since = earliest_load(tasks, process);
	tasks->budget.left -= sizeof(*process->invocation);
	op_process_changed(tasks, process);
}

void op_process_drop_invocation(struct op_tasks *tasks, struct op_process *process)
{
	tasks->budget.left += process->invocation ? sizeof(*process->invocation) : 0;
	op_invocation_drop(&process->invocation);
	op_process_changed(tasks, process);
}

void op_tasks_renew_invocations(struct op_tasks *tasks)
{
	struct op_process *process;

	for (size_t at = 0; (process = op_map_next(&tasks->processes, &at));) {
		if (!process->invocation || !process->invocation->reads)
			continue;
		struct op_invocation *copy = op_invocation_copy(process->invocation);

		op_process_drop_invocation(tasks, process);
		op_process_add_invocation(tasks, process, &copy);
		op_invocation_drop(&copy);
	}
}

void op_process_end_program(struct op_process *process, uint64_t time)
{
	op_invocation_end(process->invocation, time);
	if (process->perf_map)
		op_perf_map_end(process->perf_map, time);
}

void op_process_clear(struct op_tasks *tasks, struct op_process *process)
{
	finish_jit(process);
	drop_jit(tasks, process);
	op_interpreter_drop(tasks, &process->interpreters);
	process->program_examined = false;
	op_proc_request_drop(&process->request);
	op_address_space_drop(&process->space);
	op_process_drop_invocation(tasks, process);
	op_image_put(TAKE(process->exe));
	op_image_put(TAKE(process->perf_map));
	op_image_put(TAKE(process->inherited_perf_map));
	process->perf_map_due = 0;
	process->exec_at = process->program_since = 0;
	process->reread_at = 0;
	process->rereads = 0;
	process->unread = OP_CAUSE_NONE;
	op_process_changed(tasks, process);
}

static void free_if_empty(struct op_tasks *tasks, struct op_process *process)
{
	if (!LIST_EMPTY(&process->threads))
		return;
	op_interpreters_end(tasks, process);
	op_process_clear(tasks, process);
	op_map_remove(&tasks->processes, process->pid);
	tasks->budget.left += sizeof(*process);
	free(process);
}

void op_process_changed(struct op_tasks *tasks, struct op_process *process)
{
	process->version = ++tasks->version;
}

struct op_thread *op_thread_new(struct op_tasks *tasks, uint32_t pid, uint32_t tid, uint64_t time)
{
	struct op_thread *thread = op_map_get(&tasks->threads, tid);

	if (thread)
		op_thread_forget(tasks, thread);
	struct op_process *process = op_map_get(&tasks->processes, pid);

	if (!process && !(process = process_new(tasks, pid)))
		return NULL;
	thread = op_budget_allows(&tasks->budget, sizeof(*thread)) ? malloc(sizeof(*thread)) : NULL;
	if (!thread || !op_map_put(&tasks->threads, tid, thread)) {
		free(thread);
		free_if_empty(tasks, process);
		return NULL;
	}
	tasks->budget.left -= sizeof(*thread);
	*thread = (struct op_thread){
		.task.comm = OP_UNKNOWN_COMM, .process = process, .tid = tid, .gone_at = time
	};
	LIST_INSERT_HEAD(&process->threads, thread, sibling);
	TAILQ_INSERT_TAIL(&tasks->gone, thread, gone);
	return thread;
}

struct op_thread *op_thread_find(const struct op_tasks *tasks, uint32_t pid, uint32_t tid)
{
	struct op_thread *thread = op_map_get(&tasks->threads, tid);

	return thread && thread->process->pid == pid ? thread : NULL;
}

struct op_thread *op_thread_living(struct op_tasks *tasks, uint32_t pid, uint32_t tid)
{
	struct op_thread *thread = op_thread_find(tasks, pid, tid);

	if (!thread)
		thread = op_thread_new(tasks, pid, tid, 0);
	if (thread && !thread->alive) {
		TAILQ_REMOVE(&tasks->gone, thread, gone);
		thread->alive = true;
		thread->process->alive++;
		tasks->alive++;
	}
	return thread;
}

void op_thread_rename(struct op_tasks *tasks, struct op_thread *thread, const char *comm)
{
	char name[OP_COMM_MAX] = "";

	memcpy(name, comm, strnlen(comm, OP_COMM_MAX - 1));
	memcpy(thread->task.comm, name, OP_COMM_MAX);
	thread->named = true;
	thread->process_version = 0;
	if (thread->tid == thread->process->pid) {
		memcpy(thread->process->comm, name, OP_COMM_MAX);
		op_invocation_see_rename(thread->process->invocation);
		op_process_changed(tasks, thread->process);
	}
}

void op_thread_end(struct op_tasks *tasks, struct op_thread *thread, uint64_t time)
{
	if (thread->alive) {
		thread->alive = false;
		tasks->alive--;
		if (!--thread->process->alive) {
			finish_jit(thread->process);
			op_jit_reader_stop(thread->process->jit);
		}
	} else {
		TAILQ_REMOVE(&tasks->gone, thread, gone);
	}
	thread->gone_at = time;
	TAILQ_INSERT_TAIL(&tasks->gone, thread, gone);
}

void op_thread_forget(struct op_tasks *tasks, struct op_thread *thread)
{
	op_thread_end(tasks, thread, 0);
	TAILQ_REMOVE(&tasks->gone, thread, gone);
	LIST_REMOVE(thread, sibling);
	op_map_remove(&tasks->threads, thread->tid);
	op_proc_request_drop(&thread->request);
	free_if_empty(tasks, thread->process);
	tasks->last_thread = NULL;
	tasks->budget.left += sizeof(*thread);
	free(thread);
}

void op_process_forget(struct op_tasks *tasks, struct op_process *process)
{
	for (struct op_thread *thread = LIST_FIRST(&process->threads), *next; thread;
	     thread = next) {
		next = LIST_NEXT(thread, sibling);
		op_thread_forget(tasks, thread);
	}
}

struct op_process *op_process_followed(const struct op_tasks *tasks, uint32_t pid)
{
	struct op_process *process = op_map_get(&tasks->processes, pid);

	return process && !process->untracked ? process : NULL;
}

bool op_tasks_follows(const struct op_tasks *tasks, uint32_t pid)
{
	return !tasks->options.follow || op_process_followed(tasks, pid);
}
