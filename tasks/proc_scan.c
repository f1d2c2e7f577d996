/* Learning of tasks from /proc: those older than the run, and those whose changes went unseen. */
#include "tasks/internal.h"

enum {
	AT_ONCE = 64, /* processes that are read ahead */
	REREAD_DOUBLINGS = 6,
};

/* How long a process may take to answer before it is passed over. */
static const uint64_t answer_ns = 500 * NS_PER_MS;
static const uint64_t reread_ns = NS_PER_SEC;

static void read_task(struct op_errand *errand)
{
	struct op_inquiry *inquiry = CONTAINER_OF(errand, struct op_inquiry, errand);

	inquiry->began = op_now();
	const int result = op_proc_read(&inquiry->proc, inquiry->tid, inquiry->parts);

	inquiry->found = result == 0;
	inquiry->gone = result == -ENOENT || result == -ESRCH;
	inquiry->cause = op_cause_of_proc(inquiry->proc.maps_denied ? -EACCES : result);
	inquiry->ended = op_now();
}

static void clear(struct op_errand *errand)
{
	op_proc_free(&CONTAINER_OF(errand, struct op_inquiry, errand)->proc);
}

struct op_inquiry *op_inquiry_send(struct op_tasks *tasks, uint32_t tid, uint32_t parts)
{
	struct op_inquiry *inquiry = malloc(sizeof(*inquiry));

	if (inquiry) {
		*inquiry = (struct op_inquiry){ { .work = read_task, .clear = clear }, tid, parts };
		op_errand_send(&inquiry->errand, tasks->symbols,
		               op_lane(OP_LANE_PROC, parts & OP_PROC_CODE));
	}
	return inquiry;
}

void op_inquiry_drop(struct op_inquiry **inquiry)
{
	if (*inquiry)
		op_errand_put(&TAKE(*inquiry)->errand);
}

static struct op_inquiry *inquire_of_process(struct op_tasks *tasks, uint32_t pid)
{
	return op_inquiry_send(tasks, pid,
	                       OP_PROC_THREADS | OP_PROC_CODE |
	                               (tasks->options.inner_ids ? OP_PROC_IDS : 0) |
	                               (tasks->options.data_maps ? OP_PROC_DATA : 0));
}

static void take_threads(struct op_tasks *tasks, const struct op_inquiry *inquiry, bool rename)
{
	const struct op_proc *proc = &inquiry->proc;

	for (size_t i = 0; i < proc->threads.count; i++) {
		const struct op_proc_thread *found = &proc->threads.items[i];
		struct op_thread *thread = op_thread_find(tasks, inquiry->tid, found->tid);
		const bool has_exited = thread && !thread->alive && thread->named;

		if (!has_exited && !(thread = op_thread_living(tasks, inquiry->tid, found->tid)))
			continue;
		if (rename || !thread->named)
			op_thread_rename(tasks, thread, found->comm);
		if (tasks->options.inner_ids)
			thread->task.inner_tid = found->inner_tid;
		if (found->dead)
			op_thread_end(tasks, thread, inquiry->ended);
	}
}

/* Most processes map the same few files, and one claim for each is enough. */
static struct op_region shared_region(struct op_tasks *tasks, const struct op_change *change,
                                      struct op_map *claims)
{
	const struct op_change_map *map = &change->map;
	const uint64_t key =
		op_hash_mix(op_hash_bytes(change->name, strlen(change->name)),
	                    op_hash_mix(map->inode, (uint64_t)map->major << 32 | map->minor));
	struct op_image *claim = claims ? op_map_get(claims, key) : NULL;
	struct op_region region = op_region_of(tasks, change, op_image_get(claim));
	struct op_image *image = region.mapping.image;

	region.borrowed = claim;
	if (claim)
		region.weight = 0;
	if (claims && !claim && image && image->kind == OP_IMAGE_FILE &&
	    op_map_put(claims, key, image))
		op_image_get(image);
	return region;
}

static void take_maps(struct op_tasks *tasks, struct op_process *process,
                      const struct op_inquiry *inquiry, struct op_map *claims)
{
	const struct op_proc *proc = &inquiry->proc;

	for (size_t i = proc->maps.count; i--;) {
		const struct op_proc_map *found = &proc->maps.items[i];
		const struct op_change change = { .time = inquiry->began,
			                          .kind = OP_CHANGE_MAP,
			                          .pid = process->pid,
			                          .tid = proc->live_tid,
			                          .map = found->map,
			                          .name = found->path };
		const struct op_region region = shared_region(tasks, &change, claims);

		if (found->is_program) {
			op_image_put(process->program);
			process->program = op_image_get(region.mapping.image);
		}
		op_space_map(&process->space, &tasks->budget, region);
	}
}

static void take_process(struct op_tasks *tasks, struct op_process *process,
                         const struct op_inquiry *inquiry, struct op_map *claims)
{
	process->inner_pid = tasks->options.inner_ids ? inquiry->proc.status.inner_pid : 0;
	process->parent = inquiry->proc.status.parent;
	process->born = inquiry->began;
	process->known_at = inquiry->began;
	process->read_at = inquiry->began;
	process->exec_stage = OP_EXEC_OVER;
	process->unread = inquiry->cause;
	take_maps(tasks, process, inquiry, claims);
	op_process_changed(tasks, process);
}

struct adoption {
	struct op_tasks *tasks;
	struct op_inquiry *sent[AT_ONCE];
	size_t count;
	struct op_map claims;
	bool missed; /* a process that is to be followed could not be kept */
};

/* One that cannot be read is kept by its pid alone, and read again if it has a sample. */
static void collect(struct adoption *adoption, struct op_inquiry **slot)
{
	struct op_tasks *tasks = adoption->tasks;
	const struct op_inquiry *inquiry = *slot;

	if (!inquiry)
		return;
	const bool answered = op_errand_wait(&(*slot)->errand, inquiry->errand.asked + answer_ns);

	if (answered && inquiry->found && !op_map_get(&tasks->processes, inquiry->tid)) {
		take_threads(tasks, inquiry, true);
		struct op_process *process = op_map_get(&tasks->processes, inquiry->tid);

		if (process)
			take_process(tasks, process, inquiry, &adoption->claims);
	}
	if (!(answered && inquiry->gone) && !op_map_get(&tasks->processes, inquiry->tid) &&
	    !op_thread_living(tasks, inquiry->tid, inquiry->tid))
		adoption->missed |= tasks->options.follow;
	op_inquiry_drop(slot);
}

static int adopt_one(struct adoption *adoption, uint32_t pid, struct op_error *err)
{
	struct op_inquiry **slot = &adoption->sent[adoption->count++ % AT_ONCE];

	collect(adoption, slot);
	*slot = inquire_of_process(adoption->tasks, pid);
	return *slot ? 0 : op_fail_memory(err);
}

static int adopt_all(struct adoption *adoption, struct op_error *err)
{
	AUTO_CLOSEDIR DIR *folder = opendir("/proc");
	int result = 0;

	if (!folder)
		return op_fail_errno(err, "cannot list /proc");

	for (const struct dirent *entry; result == 0 && (entry = readdir(folder));) {
		const uint32_t pid = (uint32_t)strtoul(entry->d_name, NULL, 10);

		if (pid)
			result = adopt_one(adoption, pid, err);
	}
	return result;
}

int op_tasks_adopt(struct op_tasks *tasks, const uint32_t *pids, size_t count, struct op_error *err)
{
	struct adoption adoption = { tasks };
	struct op_image *claim;

	if (tasks->options.replay)
		return 0;
	int result = pids ? 0 : adopt_all(&adoption, err);

	for (size_t i = 0; pids && i < count && result == 0; i++)
		result = adopt_one(&adoption, pids[i], err);
	for (size_t i = 0; i < AT_ONCE; i++)
		collect(&adoption, &adoption.sent[(adoption.count + i) % AT_ONCE]);
	for (size_t at = 0; (claim = op_map_next(&adoption.claims, &at));)
		op_image_put(claim);
	op_map_free(&adoption.claims);
	if (result < 0 || !adoption.missed)
		return result;
	if (!tasks->budget.exceeded)
		return op_fail_memory(err);
	return op_fail(err, ENOMEM,
	               "the processes in pids do not fit in the run's %zu KiB for tasks and "
	               "mappings; write fewer",
	               tasks->options.max_bytes / KIB);
}

/* /proc shows a later moment than the sample. A fork or an exec in between makes it useless. */
static bool shows_the_same_program(const struct op_tasks *tasks, const struct op_inquiry *inquiry,
                                   uint64_t time)
{
	if (!inquiry->found || inquiry->proc.started > time)
		return false;
	for (const struct op_notice *notice = LIST_FIRST(&tasks->notices); notice;
	     notice = LIST_NEXT(notice, link))
		if (notice->pid == inquiry->tid && notice->end == UINT64_MAX &&
		    notice->time > time && notice->time <= inquiry->ended)
			return false;
	return true;
}

/* What was mapped after the sample was not there yet, and comes back in its turn. */
static void undo_later_maps(struct op_tasks *tasks, struct op_process *process, uint64_t time,
                            uint64_t until)
{
	for (const struct op_notice *notice = LIST_FIRST(&tasks->notices); notice;
	     notice = LIST_NEXT(notice, link))
		if (notice->pid == process->pid && notice->time > time && notice->time <= until)
			op_space_map(&process->space, &tasks->budget,
			             (struct op_region){ { NULL, notice->start, notice->end } });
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
	const uint64_t tick = NS_PER_SEC / (uint64_t)sysconf(_SC_CLK_TCK);

	return op_tasks_follows(tasks, proc->status.parent) &&
	       proc->started + tick >= tasks->options.children_since;
}

/* For a request that did not show the program that was sampled. */
static enum op_cause why_unusable(const struct op_tasks *tasks, const struct op_inquiry *inquiry)
{
	if (!inquiry->began)
		return op_pool_refusal(tasks->symbols->pool);
	return inquiry->found ? OP_CAUSE_PROCESS_GONE : inquiry->cause;
}

static void take_late(struct op_tasks *tasks, struct op_process *process, uint64_t time)
{
	CLEANUP(op_inquiry_drop) struct op_inquiry *inquiry = TAKE(process->inquiry);
	const bool missed_changes = process->known_at && op_process_is_stale(tasks, process);

	if (!shows_the_same_program(tasks, inquiry, time)) {
		if (missed_changes)
			forget_names(tasks, process);
		if (!process->unread && op_process_is_stale(tasks, process))
			process->unread = why_unusable(tasks, inquiry);
		process->known_at = op_now();
		return;
	}
	if (process->born && inquiry->proc.started > process->born) {
		forget_names(tasks, process);
		process->foreign = tasks->options.follow;
	}
	if (process->foreign && !is_followed_child(tasks, &inquiry->proc)) {
		process->known_at = inquiry->began;
		return;
	}
	process->foreign = false;
	/* The old mappings keep their files pinned until the new ones have claimed them. */
	const struct op_space *old = process->space;

	for (size_t i = 0; i < op_space_count(old); i++)
		if (OP_VECTOR_PUSH(&tasks->replaced, op_space_at(old, i)->mapping.image))
			op_image_get(op_space_at(old, i)->mapping.image);
	if (missed_changes)
		op_space_drop(&process->space);
	take_threads(tasks, inquiry, true);
	take_process(tasks, process, inquiry, NULL);
	undo_later_maps(tasks, process, time, inquiry->ended);
}

static void take_thread(struct op_tasks *tasks, struct op_thread *thread, uint64_t time)
{
	CLEANUP(op_inquiry_drop) struct op_inquiry *inquiry = TAKE(thread->inquiry);
	const struct op_proc_status *status = &inquiry->proc.status;
	struct op_process *process = thread->process;
	const bool named = thread->named;

	thread->named = true;
	if (!inquiry->found || status->pid != process->pid || inquiry->proc.started > time)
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

uint64_t op_adopt_late(struct op_tasks *tasks, struct op_thread *thread, uint64_t time)
{
	struct op_process *process = thread->process;

	if (!process->inquiry && op_process_is_stale(tasks, process))
		process->inquiry = inquire_of_process(tasks, process->pid);
	if (process->inquiry && !op_errand_is_done(&process->inquiry->errand))
		return process->inquiry->errand.asked;
	if (process->inquiry)
		take_late(tasks, process, time);
	thread->named |= process->foreign;
	if (!thread->inquiry && !thread->named)
		thread->inquiry = op_inquiry_send(tasks, thread->tid, OP_PROC_IDS);
	if (thread->inquiry && !op_errand_is_done(&thread->inquiry->errand))
		return thread->inquiry->errand.asked;
	if (thread->inquiry)
		take_thread(tasks, thread, time);
	return 0;
}

void op_adopt_before(struct op_tasks *tasks, const struct op_change *change)
{
	struct op_process *process = op_map_get(&tasks->processes, change->pid);

	if (!process || !process->inquiry || change->time < process->inquiry->errand.asked)
		return;
	if (op_errand_is_done(&process->inquiry->errand))
		take_late(tasks, process, change->time - 1);
	op_inquiry_drop(&process->inquiry);
}

bool op_adopt_again(struct op_tasks *tasks, struct op_process *process, uint64_t time)
{
	if (tasks->options.replay || process->inquiry || !process->alive ||
	    time < process->reread_at)
		return false;
	process->reread_at = time + (reread_ns << MIN(process->rereads, REREAD_DOUBLINGS));
	process->rereads++;
	process->inquiry = inquire_of_process(tasks, process->pid);
	return process->inquiry;
}
