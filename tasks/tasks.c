/* The life of op_tasks, and what each kind of side-band record does to it. */
#include <fnmatch.h>
#include <signal.h>

#include "proc/task.h"
#include "runtimes/jit/kinds.h"
#include "symbols/fixed_image.h"
#include "tasks/early_open.h"
#include "tasks/proc_request.h"
#include "tasks/proc_scan.h"
#include "tasks/process.h"
#include "tasks/vma.h"
#include "unwind/native.h"

/* How long a task is kept after its exit. */
static const uint64_t grace_ns = NS_PER_SEC;
static const uint64_t sweep_ns = 30 * NS_PER_SEC;

static const char *const pseudo_image_names[OP_PSEUDO_IMAGES] = {
	[OP_PSEUDO_ANON] = "[anon]",
	[OP_PSEUDO_HEAP] = "[heap]",
	[OP_PSEUDO_STACK] = "[stack]",
	[OP_PSEUDO_KERNEL_DATA] = "[kernel]",
};

static bool make_images(struct op_tasks *tasks)
{
	const struct op_sideband unknown_kernel = { .name = "" };
	struct op_symbolizer *symbolizer = tasks->symbolizer;

	for (size_t i = 0; i < OP_PSEUDO_IMAGES; i++) {
		tasks->pseudo_images[i] = op_fixed_image_new(
			symbolizer, OP_IMAGE_ANON, pseudo_image_names[i], pseudo_image_names[i]);
		if (!tasks->pseudo_images[i])
			return false;
	}
	/* The kernel's names are no tenant's doing, so the daemon keeps one copy of them. */
	if (symbolizer->shared)
		symbolizer = symbolizer->shared;
	tasks->kernel = tasks->options.replay
	                        ? op_kernel_image_recorded(symbolizer, &unknown_kernel)
	                        : op_kernel_image_new(symbolizer);
	return tasks->kernel;
}

/* Seen from inside a pid namespace, every task outside it has pid 0 too. */
static bool pid_zero_is_idle(const struct op_tasks_options *options)
{
	return options->replay || op_own_pid_namespace() <= 0;
}

/* Where the run takes no registers, the samples of a JIT runtime may yet have them. */
static struct op_unwinder *new_unwinder(const struct op_tasks_options *options)
{
	const bool for_jit = OP_JIT_IS_BUILT_FOR && !options->regs_mask &&
	                     options->runtime_frames != OP_RUNTIME_FRAMES_OFF;

	return op_unwinder_new(for_jit ? op_unwind_regs_mask() : options->regs_mask,
	                       options->use_chain);
}

int op_tasks_new(struct op_tasks **result, struct op_symbolizer *symbolizer,
                 const struct op_tasks_options *options, struct op_error *err)
{
	struct op_tasks *tasks = malloc(sizeof(*tasks));

	if (!tasks)
		return op_fail_memory(err);
	*tasks = (struct op_tasks){
		.symbolizer = symbolizer,
		.options = *options,
		.listener.wake_fd = options->wake_fd,
		.budget.left = options->max_bytes,
		.gone = TAILQ_HEAD_INITIALIZER(tasks->gone),
		.saved = { symbolizer, options->saved_names },
		.version = 2,
		.epoch = 1,
		.nobody = { .version = 1,
		            .comm = OP_UNKNOWN_COMM,
		            .process_comm = OP_UNKNOWN_COMM },
		.idle = { .version = 2, .comm = "swapper", .process_comm = "swapper" },
		.lock_text_known = !options->skip_spinlocks,
		.methods.symbolizer = symbolizer,
		.jit_readers = { &tasks->methods, &tasks->runtime_notes },
	};
	if (!pid_zero_is_idle(options))
		tasks->idle = tasks->nobody;
	pthread_mutex_lock(&symbolizer->lock);
	LIST_INSERT_HEAD(&symbolizer->listeners, &tasks->listener, link);
	pthread_mutex_unlock(&symbolizer->lock);
	if (!make_images(tasks) || (options->depth && !(tasks->unwinder = new_unwinder(options)))) {
		op_tasks_free(tasks);
		return op_fail_memory(err);
	}
	if (tasks->unwinder)
		op_unwinder_set_limits(tasks->unwinder, options->limits);
	if (!options->replay)
		op_cgroup_paths_watch(&tasks->cgroups, symbolizer);
	*result = tasks;
	return 0;
}

static void put_replaced(struct op_tasks *tasks)
{
	while (tasks->replaced.count)
		op_image_put(tasks->replaced.items[--tasks->replaced.count]);
}

void op_tasks_free(struct op_tasks *tasks)
{
	struct op_thread *thread;

	if (!tasks)
		return;
	tasks->interpreters.walkers = NULL; /* their source may have gone */
	pthread_mutex_lock(&tasks->symbolizer->lock);
	LIST_REMOVE(&tasks->listener, link);
	tasks->symbolizer->runs_ended++;
	pthread_mutex_unlock(&tasks->symbolizer->lock);
	for (size_t at = 0; (thread = op_map_next(&tasks->threads, &at));) {
		/* The process outlives the run, and its map may yet be written. */
		thread->process->perf_map_due = 0;
		op_thread_end(tasks, thread, 0);
	}
	while ((thread = TAILQ_FIRST(&tasks->gone)))
		op_thread_forget(tasks, thread);
	op_early_opens_expire(tasks, UINT64_MAX);
	put_replaced(tasks);
	free(tasks->replaced.items);
	op_map_free(&tasks->threads);
	op_map_free(&tasks->processes);
	op_map_free(&tasks->early_open_keys);
	for (size_t i = 0; i < OP_PSEUDO_IMAGES; i++)
		op_image_put(tasks->pseudo_images[i]);
	op_saved_stacks_free(&tasks->saved);
	op_image_put(tasks->vdso);
	op_image_put(tasks->kernel);
	op_address_space_drop(&tasks->kernel_code);
	op_cgroup_paths_free(&tasks->cgroups);
	op_interpreters_free(&tasks->interpreters);
	op_methods_free(&tasks->methods);
	if (tasks->unwinder)
		op_unwinder_free(tasks->unwinder);
	free(tasks);
}

/* Returns the thread that a record is about, or NULL if the record is to be ignored. */
static struct op_thread *thread_of(struct op_tasks *tasks, const struct op_sideband *sideband)
{
	op_proc_apply_pending(tasks, sideband);
	if (!sideband->pid || !op_tasks_follows(tasks, sideband->pid))
		return NULL;
	struct op_thread *thread = op_thread_living(tasks, sideband->pid, sideband->tid);

	if (thread && !thread->process->born)
		thread->process->born = sideband->time;
	return thread;
}

static void inherit(struct op_tasks *tasks, struct op_process *child,
                    const struct op_process *parent)
{
	child->space = op_address_space_share(parent->space);
	child->exe = op_image_get(parent->exe);
	child->inherited_perf_map =
		op_image_get(parent->perf_map ? parent->perf_map : parent->inherited_perf_map);
	child->known_at = parent->known_at;
	child->left_at = parent->left_at;
	child->program_since = parent->program_since;
	child->unread = parent->unread;
	op_interpreters_inherit(tasks, child, parent);
	op_process_changed(tasks, child);
}

static struct op_thread *fork_process(struct op_tasks *tasks, const struct op_sideband *sideband)
{
	struct op_process *before = op_map_get(&tasks->processes, sideband->pid);

	/* It was read from /proc after this, which told more than its parent can. */
	if (before && before->alive && before->read_at > sideband->time)
		return NULL;
	if (before) {
		op_process_end_program(before, sideband->time);
		op_process_forget(tasks, before);
	}
	if (!op_tasks_follows(tasks, sideband->parent.pid) ||
	    sideband->time < tasks->options.children_since)
		return NULL;
	struct op_thread *thread = op_thread_living(tasks, sideband->pid, sideband->tid);
	const struct op_process *parent = op_process_followed(tasks, sideband->parent.pid);

	if (!thread) {
		tasks->unfollowed += tasks->options.follow;
		return NULL;
	}
	thread->process->born = sideband->time;
	thread->process->parent = sideband->parent.pid;
	/* perf synthesizes forks at time 0 for older processes; their own mappings follow. */
	if (parent && parent != thread->process && sideband->time)
		inherit(tasks, thread->process, parent);
	return thread;
}

static void apply_fork(struct op_tasks *tasks, const struct op_sideband *sideband,
                       struct op_early_open *early_open)
{
	struct op_thread *thread = sideband->pid && sideband->pid == sideband->tid
	                                   ? fork_process(tasks, sideband)
	                                   : thread_of(tasks, sideband);
	const struct op_thread *parent =
		op_thread_find(tasks, sideband->parent.pid, sideband->parent.tid);

	if (!thread)
		return;
	thread->task.inner_tid = 0;
	const bool named = parent && parent->named;

	op_thread_rename(tasks, thread, named ? parent->task.comm : OP_UNKNOWN_COMM);
	thread->named = named;
	op_proc_request_drop(&thread->request);
	if (early_open)
		thread->request = TAKE(early_open->request);
}

/* The other threads have gone, and the one that called exec has taken the leader's id. */
static void apply_exec(struct op_tasks *tasks, const struct op_sideband *sideband,
                       struct op_early_open *early_open)
{
	struct op_thread *thread = thread_of(tasks, sideband);

	if (!thread)
		return;
	struct op_process *process = thread->process;

	for (struct op_thread *other = LIST_FIRST(&process->threads); other;
	     other = LIST_NEXT(other, sibling))
		if (other != thread && other->alive)
			op_thread_end(tasks, other, sideband->time);
	op_process_end_program(process, sideband->time);
	op_process_clear(tasks, process);
	process->exec_at = process->program_since = sideband->time;
	op_process_add_invocation(tasks, process, early_open ? &early_open->invocation : NULL);
	process->known_at = MAX(sideband->time, tasks->lost_at + 1);
	process->exec_stage = OP_EXEC_MAPPING;
	op_thread_rename(tasks, thread, sideband->name);
	if (!thread->task.inner_tid)
		thread->task.inner_tid = process->inner_pid;
	if (tasks->options.inner_ids && !thread->task.inner_tid && !thread->request)
		thread->request = op_proc_request_send(tasks, thread->tid, OP_PROC_IDS);
}

/* Its exec may have been lost unnoticed so far, and a setuid one must not lend its user. */
static void apply_arguments(struct op_tasks *tasks, const struct op_sideband *sideband)
{
	const struct op_process *process = op_process_followed(tasks, sideband->pid);
	const struct op_file_image *exe = op_file_image_of(process ? process->exe : NULL);

	if (exe && process->invocation && process->exec_stage != OP_EXEC_OVER &&
	    op_inode_numbers_match(exe->opening.inode.number, sideband->exec.inode))
		op_invocation_set(process->invocation, sideband, exe->path);
}

/* A recording may list an older process's files in any order, so libraries go by their names. */
static bool may_be_program(const struct op_process *process, const struct op_image *image)
{
	const char *name = basename(op_image_path(image));

	return (fnmatch("*.so", name, 0) && fnmatch("*.so.[0-9]*", name, 0)) ||
	       !strncmp(name, process->comm, OP_COMM_MAX - 1);
}

static void apply_map(struct op_tasks *tasks, const struct op_sideband *sideband,
                      struct op_early_open *early_open)
{
	const struct op_thread *thread = thread_of(tasks, sideband);
	struct op_image **early = early_open ? &early_open->image : &(struct op_image *){ NULL };

	if (!thread)
		return;
	struct op_process *process = thread->process;
	const bool anonymous = op_is_anonymous(sideband->name);
	const struct op_vma vma = op_vma_of(tasks, sideband, anonymous ? NULL : TAKE(*early));
	struct op_image *image = vma.mapping.image;

	if (anonymous && !process->perf_map && !process->inherited_perf_map)
		process->perf_map = TAKE(*early);
	/* Exec maps the program first and the vDSO last. */
	if (image && image->kind == OP_IMAGE_VDSO && process->exec_stage == OP_EXEC_MAPPING)
		process->exec_stage = OP_EXEC_MAPPED;
	if (image && image->kind == OP_IMAGE_FILE && vma.executable && !process->exe &&
	    (tasks->options.replay ? may_be_program(process, image)
	                           : process->exec_stage == OP_EXEC_MAPPING)) {
		process->exe = op_image_get(image);
		op_process_changed(tasks, process);
	}
	op_process_map(tasks, process, vma);
}

static void apply_kernel_map(struct op_tasks *tasks, const struct op_sideband *sideband)
{
	static const char proper[] = "[kernel.kallsyms]";

	if (!op_starts_with(sideband->name, proper))
		return;
	struct op_image *image = op_kernel_image_recorded(tasks->symbolizer, sideband);

	if (image) {
		op_image_put(tasks->kernel);
		tasks->kernel = image;
		tasks->lock_text_known = !tasks->options.skip_spinlocks;
	}
}

/* The kernel soon puts other code where a program was, so each is an image of its own. */
static void apply_kernel_symbol(struct op_tasks *tasks, const struct op_sideband *sideband)
{
	const uint64_t start = sideband->map.start;
	struct op_vma vma = { { NULL, start, start + sideband->map.size, start } };

	if (sideband->kind == OP_SIDEBAND_KSYMBOL)
		vma.mapping.image = op_fixed_image_new(tasks->symbolizer, OP_IMAGE_KERNEL,
		                                       "[kernel]", sideband->name);
	else if (!op_address_space_find(tasks->kernel_code, start))
		op_kernel_image_retire(tasks->kernel, sideband);
	op_address_space_map(&tasks->kernel_code, &tasks->budget, vma);
}

/* One process alone may have run any program since its last record, and is read at once. */
static void apply_loss(struct op_tasks *tasks, const struct op_sideband *sideband)
{
	struct op_process *process = op_process_followed(tasks, sideband->pid);

	if (tasks->options.replay)
		return;
	if (!sideband->pid) {
		tasks->lost_at = MAX(tasks->lost_at, sideband->time);
	} else if (process) {
		op_process_clear(tasks, process);
		process->known_at = process->born = 0;
		op_proc_rescan(tasks, process, sideband->time);
	}
}

void op_tasks_apply(struct op_tasks *tasks, const struct op_sideband *sideband)
{
	struct op_early_open *early_open = NULL;
	struct op_process *process;
	struct op_thread *thread;

	switch (sideband->kind) {
	case OP_SIDEBAND_FORK:
		apply_fork(tasks, sideband, early_open = op_early_open_find(tasks, sideband));
		break;
	case OP_SIDEBAND_EXIT:
		if ((thread = op_thread_find(tasks, sideband->pid, sideband->tid)))
			op_thread_end(tasks, thread, sideband->time);
		break;
	case OP_SIDEBAND_LEFT:
		if ((process = op_map_get(&tasks->processes, sideband->pid))) {
			process->left_at = sideband->time;
			op_proc_request_drop(&process->request);
		}
		break;
	case OP_SIDEBAND_COMM:
		if ((thread = thread_of(tasks, sideband)))
			op_thread_rename(tasks, thread, sideband->name);
		break;
	case OP_SIDEBAND_EXEC:
		apply_exec(tasks, sideband, early_open = op_early_open_find(tasks, sideband));
		break;
	case OP_SIDEBAND_ARGUMENTS:
		apply_arguments(tasks, sideband);
		break;
	case OP_MMAP:
		apply_map(tasks, sideband, early_open = op_early_open_find(tasks, sideband));
		break;
	case OP_SIDEBAND_KERNEL_MAP:
		apply_kernel_map(tasks, sideband);
		break;
	case OP_SIDEBAND_KSYMBOL:
	case OP_SIDEBAND_KSYMBOL_GONE:
		apply_kernel_symbol(tasks, sideband);
		break;
	case OP_SIDEBAND_CGROUP:
		op_cgroup_paths_add(&tasks->cgroups, sideband->cgroup, sideband->name);
		break;
	case OP_SIDEBAND_LOST:
		apply_loss(tasks, sideband);
		break;
	case OP_SIDEBAND_SWITCH_IN:
	case OP_SIDEBAND_SWITCH_OUT:
	case OP_SIDEBAND_PREEMPTED:
	case OP_SIDEBAND_EARLIER_WAIT:
	case OP_SIDEBAND_SUMMED_WAITS:
	case OP_SIDEBAND_WOKEN:
		break;
	}
	op_early_open_drop(tasks, early_open);
}

/* An exit goes unseen if its record is lost, or if the task has left the cgroup by then. */
static void sweep(struct op_tasks *tasks)
{
	const uint64_t now = op_now();
	const struct op_process *process;
	struct op_thread *thread;

	for (size_t at = 0; (thread = op_map_next(&tasks->threads, &at));)
		if (thread->alive && tgkill((pid_t)thread->process->pid, (pid_t)thread->tid, 0) &&
		    errno == ESRCH)
			op_thread_end(tasks, thread, now);
	for (size_t at = 0; (process = op_map_next(&tasks->processes, &at));) {
		for (size_t i = 0; i < op_address_space_count(process->space); i++)
			op_vma_share(tasks, op_address_space_at(process->space, i));
		put_replaced(tasks);
	}
	/* Mappings are checked afresh, so that an index that failed gets another try. */
	tasks->epoch = MAX(tasks->epoch + 1, 1);
}

void op_tasks_expire(struct op_tasks *tasks, uint64_t horizon)
{
	struct op_thread *thread;

	put_replaced(tasks);
	op_methods_trim(&tasks->methods);
	op_interpreters_poll(tasks);
	op_early_opens_expire(tasks, horizon > grace_ns ? horizon - grace_ns : 0);
	while ((thread = TAILQ_FIRST(&tasks->gone)) && horizon > grace_ns &&
	       thread->gone_at < horizon - grace_ns)
		op_thread_forget(tasks, thread);
	if (tasks->options.replay || horizon == UINT64_MAX || horizon < tasks->sweep_at)
		return;
	if (tasks->sweep_at)
		sweep(tasks);
	tasks->sweep_at = horizon + sweep_ns;
}

size_t op_tasks_alive(const struct op_tasks *tasks)
{
	return tasks->alive;
}

uint64_t op_tasks_unfollowed(const struct op_tasks *tasks)
{
	return tasks->unfollowed;
}

bool op_tasks_over_budget(const struct op_tasks *tasks)
{
	return tasks->budget.refusals;
}

const struct op_runtime_notes *op_tasks_runtime_notes(const struct op_tasks *tasks)
{
	return &tasks->runtime_notes;
}

struct op_jit_readers *op_tasks_jit_readers(struct op_tasks *tasks)
{
	return &tasks->jit_readers;
}
