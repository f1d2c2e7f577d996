/* Reads tasks from /proc: those older than the run, and those whose side-band records were lost. */
#include "tasks/proc_scan.h"

#include "tasks/proc_request.h"
#include "tasks/process.h"
#include "tasks/vma.h"

enum {
	READ_AHEAD = 64, /* processes that are read ahead */
	REREAD_DOUBLINGS = 6,
};

/* How long a process may take to answer before it is skipped. */
static const uint64_t answer_ns = 500 * NS_PER_MS;
static const uint64_t reread_ns = NS_PER_SEC;

static struct op_proc_request *request_process(struct op_tasks *tasks, uint32_t pid)
{
	return op_proc_request_send(tasks, pid,
	                            OP_PROC_THREADS | OP_PROC_CODE |
	                                    (tasks->options.inner_ids ? OP_PROC_IDS : 0) |
	                                    (tasks->options.data_maps ? OP_PROC_DATA : 0));
}

static void take_threads(struct op_tasks *tasks, const struct op_proc_request *request, bool rename)
{
	const struct op_proc *proc = &request->proc;

	for (size_t i = 0; i < proc->threads.count; i++) {
		const struct op_proc_thread *found = &proc->threads.items[i];
		struct op_thread *thread = op_thread_find(tasks, request->tid, found->tid);
		const bool has_exited = thread && !thread->alive && thread->named;

		if (!has_exited && !(thread = op_thread_living(tasks, request->tid, found->tid)))
			continue;
		if (rename || !thread->named)
			op_thread_rename(tasks, thread, found->comm);
		if (tasks->options.inner_ids)
			thread->task.inner_tid = found->inner_tid;
		if (found->dead)
			op_thread_end(tasks, thread, request->ended);
	}
}

/* Most processes map the same few files, and each needs to be opened only once. */
static struct op_vma shared_vma(struct op_tasks *tasks, const struct op_sideband *sideband,
                                struct op_map *openings)
{
	const struct op_mmap *map = &sideband->map;
	const uint64_t key =
		op_hash_mix(op_hash_bytes(sideband->name, strlen(sideband->name)) +
	                            (map->header ? map->start - map->header : 0),
	                    op_hash_mix(map->inode, (uint64_t)map->major << 32 | map->minor));
	struct op_image *opening = openings ? op_map_get(openings, key) : NULL;
	struct op_vma vma = op_vma_of(tasks, sideband, op_image_get(opening));
	struct op_image *image = vma.mapping.image;

	vma.borrowed = opening;
	if (opening)
		vma.weight = 0;
	if (openings && !opening && image && image->kind == OP_IMAGE_FILE &&
	    op_map_put(openings, key, image))
		op_image_get(image);
	return vma;
}

static void take_maps(struct op_tasks *tasks, struct op_process *process,
                      const struct op_proc_request *request, struct op_map *openings)
{
	const struct op_proc *proc = &request->proc;

	for (size_t i = proc->maps.count; i--;) {
		const struct op_proc_map *found = &proc->maps.items[i];
		const struct op_sideband sideband = { .time = request->began,
			                              .kind = OP_MMAP,
			                              .pid = process->pid,
			                              .tid = proc->live_tid,
			                              .map = found->map,
			                              .name = found->path };
		const struct op_vma vma = shared_vma(tasks, &sideband, openings);

		if (found->is_exe) {
			op_image_put(process->exe);
			process->exe = op_image_get(vma.mapping.image);
		}
		op_process_map(tasks, process, vma);
	}
}

static uint64_t tick_ns(void)
{
	return NS_PER_SEC / (uint64_t)sysconf(_SC_CLK_TCK);
}

static void take_process(struct op_tasks *tasks, struct op_process *process,
                         const struct op_proc_request *request, struct op_map *openings)
{
	process->inner_pid = tasks->options.inner_ids ? request->proc.status.inner_pid : 0;
	process->parent = request->proc.status.parent;
	process->born = request->began;
	process->program_since = process->program_since ?: request->proc.started + tick_ns();
	process->known_at = request->began;
	process->read_at = request->began;
	process->exec_stage = OP_EXEC_OVER;
	process->unread = request->cause;
	take_maps(tasks, process, request, openings);
	op_process_changed(tasks, process);
}

struct scan {
	struct op_tasks *tasks;
	struct op_proc_request *sent[READ_AHEAD];
	size_t count;
	struct op_map openings;
	bool missed; /* a process that is to be followed could not be kept */
};

/* A process that cannot be read is kept by its pid alone, and read again if it has a sample. */
static void collect(struct scan *scan, struct op_proc_request **pending)
{
	struct op_tasks *tasks = scan->tasks;
	const struct op_proc_request *request = *pending;

	if (!request)
		return;
	const bool answered =
		op_async_wait(&(*pending)->async, request->async.queued_at + answer_ns);

	if (answered && request->found && !op_map_get(&tasks->processes, request->tid)) {
		take_threads(tasks, request, true);
		struct op_process *process = op_map_get(&tasks->processes, request->tid);

		if (process)
			take_process(tasks, process, request, &scan->openings);
	}
	if (!(answered && request->gone) && !op_map_get(&tasks->processes, request->tid) &&
	    !op_thread_living(tasks, request->tid, request->tid))
		scan->missed |= tasks->options.follow;
	op_proc_request_drop(pending);
}

static int scan_one(struct scan *scan, uint32_t pid, struct op_error *err)
{
	struct op_proc_request **pending = &scan->sent[scan->count++ % READ_AHEAD];

	collect(scan, pending);
	*pending = request_process(scan->tasks, pid);
	return *pending ? 0 : op_fail_memory(err);
}

static int scan_all(struct scan *scan, struct op_error *err)
{
	AUTO_CLOSEDIR DIR *folder = opendir("/proc");
	int result = 0;

	if (!folder)
		return op_fail_errno(err, "cannot list /proc");

	for (const struct dirent *entry; result == 0 && (entry = readdir(folder));) {
		const uint32_t pid = (uint32_t)strtoul(entry->d_name, NULL, 10);

		if (pid)
			result = scan_one(scan, pid, err);
	}
	return result;
}

int op_tasks_scan_proc(struct op_tasks *tasks, const uint32_t *pids, size_t count,
                       struct op_error *err)
{
	struct scan scan = { tasks };
	struct op_image *opening;

	if (tasks->options.replay)
		return 0;
	int result = pids ? 0 : scan_all(&scan, err);

	for (size_t i = 0; pids && i < count && result == 0; i++)
		result = scan_one(&scan, pids[i], err);
	for (size_t i = 0; i < READ_AHEAD; i++)
		collect(&scan, &scan.sent[(scan.count + i) % READ_AHEAD]);
	for (size_t at = 0; (opening = op_map_next(&scan.openings, &at));)
		op_image_put(opening);
	op_map_free(&scan.openings);
	if (result < 0 || !scan.missed)
		return result;
	if (!tasks->budget.refusals)
		return op_fail_memory(err);
	return op_fail(err, ENOMEM,
	               "the processes in pids do not fit in the run's %zu KiB for tasks and "
	               "mappings; write fewer",
	               tasks->options.max_bytes / KIB);
}

/* /proc shows a later moment than the sample. A fork or an exec in between makes it useless. */
static bool shows_the_same_program(const struct op_tasks *tasks,
                                   const struct op_proc_request *request, uint64_t time)
{
	if (!request->found || request->proc.started > time)
		return false;
	for (const struct op_early_open *early_open = LIST_FIRST(&tasks->early_opens); early_open;
	     early_open = LIST_NEXT(early_open, link))
		if (early_open->pid == request->tid && early_open->end == UINT64_MAX &&
		    early_open->time > time && early_open->time <= request->ended)
			return false;
	return true;
}

/* Removes what was mapped after the sample. Its MMAP records will add it again. */
static void undo_later_maps(struct op_tasks *tasks, struct op_process *process, uint64_t time,
                            uint64_t until)
{
	for (const struct op_early_open *early_open = LIST_FIRST(&tasks->early_opens); early_open;
	     early_open = LIST_NEXT(early_open, link))
		if (early_open->pid == process->pid && early_open->time > time &&
		    early_open->time <= until)
			op_process_map(
				tasks, process,
				(struct op_vma){ { NULL, early_open->start, early_open->end } });
}

static void forget_names(struct op_tasks *tasks, struct op_process *process)
{
	op_process_clear(tasks, process);
	for (struct op_thread *thread = LIST_FIRST(&process->threads); thread;
	     thread = LIST_NEXT(thread, sibling))
		op_thread_rename(tasks, thread, OP_UNKNOWN_COMM);
}

static bool is_followed_child(const struct op_tasks *tasks, const struct op_proc *proc)
{
	return op_tasks_follows(tasks, proc->status.parent) &&
	       proc->started + tick_ns() >= tasks->options.children_since;
}

/* For a request that did not show the program that was sampled. */
static enum op_cause why_unusable(const struct op_tasks *tasks,
                                  const struct op_proc_request *request)
{
	if (!request->began)
		return op_workqueue_refusal(tasks->symbolizer->workqueue);
	return request->found ? OP_CAUSE_PROCESS_GONE : request->cause;
}

static bool has_other_program(const struct op_process *process, const struct op_proc *proc)
{
	for (size_t i = 0; process->exe && i < proc->maps.count; i++)
		if (proc->maps.items[i].is_exe)
			return !op_starts_with(proc->maps.items[i].path,
			                       op_image_path(process->exe));
	return false;
}

static void take_late(struct op_tasks *tasks, struct op_process *process, uint64_t time)
{
	CLEANUP(op_proc_request_drop) struct op_proc_request *request = TAKE(process->request);
	const bool missed_sideband = process->known_at && op_process_is_stale(tasks, process);

	if (!shows_the_same_program(tasks, request, time)) {
		if (missed_sideband)
			forget_names(tasks, process);
		if (!process->unread && op_process_is_stale(tasks, process))
			process->unread = why_unusable(tasks, request);
		process->known_at = op_now();
		return;
	}
	if (process->born && request->proc.started > process->born) {
		forget_names(tasks, process);
		process->untracked = tasks->options.follow;
	}
	if (process->untracked && !is_followed_child(tasks, &request->proc)) {
		process->known_at = request->began;
		return;
	}
	process->untracked = false;
	/* The old mappings keep their files pinned until the new ones have opened them. */
	const struct op_address_space *old = process->space;

	for (size_t i = 0; i < op_address_space_count(old); i++)
		if (OP_VECTOR_PUSH(&tasks->replaced, op_address_space_at(old, i)->mapping.image))
			op_image_get(op_address_space_at(old, i)->mapping.image);
	if (missed_sideband && has_other_program(process, &request->proc)) {
		op_process_clear(tasks, process);
	} else if (missed_sideband) {
		op_address_space_drop(&process->space);
		op_process_drop_invocation(tasks, process);
	}
	take_threads(tasks, request, true);
	take_process(tasks, process, request, NULL);
	undo_later_maps(tasks, process, time, request->ended);
}

static void take_thread(struct op_tasks *tasks, struct op_thread *thread, uint64_t time)
{
	CLEANUP(op_proc_request_drop) struct op_proc_request *request = TAKE(thread->request);
	const struct op_proc_status *status = &request->proc.status;
	struct op_process *process = thread->process;
	const bool named = thread->named;

	thread->named = true;
	if (!request->found || status->pid != process->pid || request->proc.started > time)
		return;
	if (!named) {
		op_thread_rename(tasks, thread, status->comm);
		op_thread_living(tasks, process->pid, thread->tid);
	}
	if (tasks->options.inner_ids) {
		thread->task.inner_tid = status->inner_tid;
		thread->process_version = 0;
		if (process->inner_pid != status->inner_pid)
			op_process_changed(tasks, process);
		process->inner_pid = status->inner_pid;
	}
}

uint64_t op_proc_fill_missing(struct op_tasks *tasks, struct op_thread *thread, uint64_t time)
{
	struct op_process *process = thread->process;

	if (!process->request && op_process_is_stale(tasks, process))
		process->request = request_process(tasks, process->pid);
	if (process->request && !op_async_is_done(&process->request->async))
		return process->request->async.queued_at;
	if (process->request)
		take_late(tasks, process, time);
	thread->named |= process->untracked;
	if (!thread->request && !thread->named)
		thread->request = op_proc_request_send(tasks, thread->tid, OP_PROC_IDS);
	if (thread->request && !op_async_is_done(&thread->request->async))
		return thread->request->async.queued_at;
	if (thread->request)
		take_thread(tasks, thread, time);
	return 0;
}

void op_proc_apply_pending(struct op_tasks *tasks, const struct op_sideband *sideband)
{
	struct op_process *process = op_map_get(&tasks->processes, sideband->pid);

	if (!process || !process->request || sideband->time < process->request->async.queued_at)
		return;
	if (op_async_is_done(&process->request->async))
		take_late(tasks, process, sideband->time - 1);
	op_proc_request_drop(&process->request);
}

bool op_proc_rescan(struct op_tasks *tasks, struct op_process *process, uint64_t time)
{
	if (tasks->options.replay || process->request || !process->alive ||
	    time < process->reread_at)
		return false;
	process->reread_at = time + (reread_ns << MIN(process->rereads, REREAD_DOUBLINGS));
	process->rereads++;
	process->request = request_process(tasks, process->pid);
	return process->request;
}
