/*
 * A thread's registers, stack and interpreter agree if it has stayed off every CPU from before the
 * first was read until after the last. So each is looked at twice, and its switches are compared.
 */
#include "profiler/stacks/snapshot.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>

#include "base/file.h"
#include "proc/task.h"
#include "profiler/settings/pids.h"
#include "profiler/stacks/capture.h"
#include "sources/threads/iterator.h"
#include "sources/threads/one_sample.h"
#include "sources/threads/procfs.h"

enum {
	TRIES = 8,
	EVENTS_AT_ONCE = 32,
	POLL_MS = 5,
};

static const uint64_t chase_ns = NS_PER_SEC;

struct op_snapshotter {
	struct op_ref ref;
	struct op_symbolizer *symbolizer;
	struct op_snapshot_options options;
	struct op_bpf_object iterator;
	struct op_error no_iterator;
	/*
	 * Single threads are asked for many times a second, too often to start a worker for each.
	 */
	_Atomic(struct op_walker_client *) spare_walker;
	char cgroup[];
};

struct job {
	struct op_snapshot *snapshot;
	struct op_capturer capturer;
	struct op_snapshot_thread *current; /* the one that is being read again */
	uint64_t deadline;
	cpu_set_t allowed; /* for the job's thread; empty if that is not known */
	bool has_migrated;
};

static int read_threads(struct job *job, uint32_t tid, bool switches_only, op_thread_visitor *visit)
{
	const struct op_bpf_object *iterator = &job->snapshot->snapshotter->iterator;
	const struct op_thread_choice choice = { job->snapshot->pid, tid, switches_only };

	return iterator->image ? op_thread_iterator_read(iterator, choice, visit, job)
	                       : op_thread_procfs_read(choice, visit, job);
}

static int add_thread(void *context, const struct op_thread_view *view)
{
	struct job *job = context;
	struct op_snapshot *snapshot = job->snapshot;

	if (job->capturer.bytes_left < sizeof(struct op_snapshot_thread))
		return -EDQUOT;
	job->capturer.bytes_left -= sizeof(struct op_snapshot_thread);
	job->capturer.has_leader |= view->tid == snapshot->pid && view->state != 'Z';
	if (!OP_VECTOR_PUSH(&snapshot->threads, (struct op_snapshot_thread){ 0 }))
		return -ENOMEM;
	return op_capture_view(&job->capturer,
	                       &snapshot->threads.items[snapshot->threads.count - 1], view);
}

static int by_tid(const void *left, const void *right)
{
	const struct op_snapshot_thread *a = left, *b = right;

	return (a->view.tid > b->view.tid) - (a->view.tid < b->view.tid);
}

static int compare_switches(void *context, const struct op_thread_view *view)
{
	const struct job *job = context;
	const struct op_snapshot *snapshot = job->snapshot;
	struct op_snapshot_thread *thread =
		job->current
			?: bsearch(&(struct op_snapshot_thread){ .view.tid = view->tid },
	                           snapshot->threads.items, snapshot->threads.count,
	                           sizeof(*thread), by_tid);

	if (!thread)
		return 0;
	thread->gone = false;
	thread->moved =
		thread->view.on_cpu || view->on_cpu || view->switches != thread->view.switches;
	thread->simultaneous = !job->current && !thread->moved && view->state != 'R';
	return 0;
}

static int read_all(struct job *job)
{
	struct op_snapshot *snapshot = job->snapshot;
	int result = read_threads(job, snapshot->tid, false, add_thread);
	const size_t count = snapshot->threads.count;

	if (result < 0 || !count)
		return result;
	qsort(snapshot->threads.items, count, sizeof(*snapshot->threads.items), by_tid);
	for (size_t i = 0; i < count && result == 0; i++) {
		result = op_capture_memory(&job->capturer, &snapshot->threads.items[i], count - i);
		snapshot->threads.items[i].gone = true;
	}
	return result < 0 ? result : read_threads(job, snapshot->tid, true, compare_switches);
}

static int replace_current(void *context, const struct op_thread_view *view)
{
	struct job *job = context;

	/* The tid may be another process's by now. */
	job->current->gone = view->inner_pid != job->current->view.inner_pid;
	return job->current->gone ? 0 : op_capture_view(&job->capturer, job->current, view);
}

/*
 * A thread whose CPU the job is running on has been preempted, as by any other task, and the kernel
 * has saved its registers. A real-time thread would not make way, and isolated CPUs are left alone.
 */
static void move_beside(struct job *job, const struct op_thread_view *view)
{
	cpu_set_t only;

	if (!job->snapshot->snapshotter->iterator.image || view->realtime ||
	    view->cpu >= CPU_SETSIZE || !CPU_ISSET(view->cpu, &job->allowed))
		return;
	CPU_ZERO(&only);
	CPU_SET(view->cpu, &only);
	job->has_migrated |= sched_setaffinity(0, sizeof(only), &only) == 0;
}

static int read_again(struct job *job, struct op_snapshot_thread *thread)
{
	move_beside(job, &thread->view);
	job->current = thread;
	thread->gone = true;

	int result = read_threads(job, thread->view.tid, false, replace_current);

	thread->moved = true;
	if (result < 0 || thread->gone || thread->view.on_cpu ||
	    (result = op_capture_memory(&job->capturer, thread, 1)) < 0)
		return result;
	thread->gone = true;
	return read_threads(job, thread->view.tid, true, compare_switches);
}

static bool is_elusive(const struct op_snapshot_thread *thread)
{
	return thread->moved && !thread->gone;
}

struct sampling {
	struct op_snapshot_thread *threads[EVENTS_AT_ONCE];
	struct op_one_sample events[EVENTS_AT_ONCE];
	struct pollfd waits[EVENTS_AT_ONCE];
	size_t count;
};

/* A thread that has blocked meanwhile gives no sample, but can be read. */
static int await_samples(struct job *job, struct sampling *sampling)
{
	size_t open = sampling->count;
	int result = 0;

	while (open && result == 0 && op_now() < job->deadline) {
		const bool quiet = poll(sampling->waits, sampling->count, POLL_MS) == 0;

		for (size_t i = 0; i < sampling->count && result == 0; i++) {
			struct op_snapshot_thread *thread = sampling->threads[i];
			struct op_sample sample;

			if (sampling->waits[i].fd < 0)
				continue;
			const bool sampled = op_one_sample_take(&sampling->events[i], &sample);

			if (sampled)
				result = op_capture_sample(&job->capturer, thread, &sample);
			else if (quiet || sampling->waits[i].revents)
				result = read_again(job, thread);
			if (sampled || sampling->waits[i].revents || !is_elusive(thread)) {
				sampling->waits[i].fd = -1;
				open--;
			}
		}
	}
	while (sampling->count)
		op_one_sample_close(&sampling->events[--sampling->count]);
	return result;
}

static int chase(struct job *job)
{
	struct op_snapshot *snapshot = job->snapshot;
	const uint64_t regs_mask = job->capturer.regs_mask;
	struct sampling sampling = { 0 };
	int result = 0;

	job->deadline = op_now() + chase_ns;
	if (sched_getaffinity(0, sizeof(job->allowed), &job->allowed) < 0)
		CPU_ZERO(&job->allowed);
	for (size_t i = 0; i < snapshot->threads.count && result == 0; i++) {
		struct op_snapshot_thread *thread = &snapshot->threads.items[i];
		struct op_one_sample *event = &sampling.events[sampling.count];

		if (op_now() >= job->deadline)
			break;
		for (int tries = 0; tries < TRIES && result == 0 && is_elusive(thread); tries++)
			result = read_again(job, thread);
		if (result < 0 || !is_elusive(thread) || !regs_mask ||
		    op_one_sample_open(event, thread->view.tid, regs_mask) < 0)
			continue;
		sampling.threads[sampling.count] = thread;
		sampling.waits[sampling.count++] = (struct pollfd){ event->fd, POLLIN };
		if (sampling.count == EVENTS_AT_ONCE)
			result = await_samples(job, &sampling);
	}
	const int last = await_samples(job, &sampling);

	if (job->has_migrated)
		sched_setaffinity(0, sizeof(job->allowed), &job->allowed);
	return result < 0 ? result : last;
}

static void free_thread(struct op_snapshot_thread *thread)
{
	free(thread->frames);
	free(thread->stack);
}

/* Threads of one process may be in different cgroups. An iterator may show a thread twice. */
static void drop_unwanted(struct op_snapshot *snapshot)
{
	const char *cgroup = snapshot->snapshotter->cgroup;
	struct op_snapshot_thread *threads = snapshot->threads.items;
	size_t kept = 0;

	for (size_t i = 0; i < snapshot->threads.count; i++) {
		if (snapshot->result < 0 || threads[i].gone ||
		    (kept && threads[kept - 1].view.tid == threads[i].view.tid) ||
		    (*cgroup && !op_pid_is_within(threads[i].view.tid, cgroup)))
			free_thread(&threads[i]);
		else
			threads[kept++] = threads[i];
	}
	snapshot->threads.count = kept;
}

static void take(struct op_async *async)
{
	struct op_snapshot *snapshot = CONTAINER_OF(async, struct op_snapshot, async);
	const struct op_snapshot_options *options = &snapshot->snapshotter->options;
	struct job job = { snapshot, { snapshot, options->regs_mask, options->max_bytes } };
	_Atomic(struct op_walker_client *) *spare = &snapshot->snapshotter->spare_walker;
	const bool shares_walker = snapshot->tid && snapshot->interpreter.language;

	if (shares_walker)
		job.capturer.walker = atomic_exchange(spare, NULL);
	snapshot->result = op_capturer_open(&job.capturer) ?: read_all(&job);
	if (snapshot->result == 0 && snapshot->flags & OP_SNAPSHOT_CHASE)
		snapshot->result = chase(&job);
	if (shares_walker)
		job.capturer.walker = atomic_exchange(spare, job.capturer.walker);
	snapshot->worker_cpu_ns = op_capturer_close(&job.capturer);
	drop_unwanted(snapshot);
}

static void clear(struct op_async *async)
{
	struct op_snapshot *snapshot = CONTAINER_OF(async, struct op_snapshot, async);

	for (size_t i = 0; i < snapshot->threads.count; i++)
		free_thread(&snapshot->threads.items[i]);
	free(snapshot->threads.items);
	op_snapshotter_free(snapshot->snapshotter);
}

/* The status file takes no lock that a process can hold on to. */
static uint32_t user_of(uint32_t pid)
{
	AUTO_TEXT struct op_text text = { 0 };
	struct op_proc_status status = { .uid = UINT32_MAX };
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/status", pid);
	if (op_read_file(AT_FDCWD, path, MIB, &text) == 0)
		op_proc_parse_status(op_cursor_over(text.data, text.size), &status);
	return status.uid;
}

struct op_snapshot *op_snapshot_start(struct op_snapshotter *snapshotter, struct op_tasks *tasks,
                                      uint32_t pid, uint32_t tid, uint32_t flags)
{
	struct op_snapshot *snapshot = malloc(sizeof(*snapshot));
	const bool reads_memory = flags & OP_SNAPSHOT_MEMORY;

	if (!snapshot)
		return NULL;
	*snapshot = (struct op_snapshot){ .async = { .work = take, .clear = clear },
		                          .snapshotter = snapshotter,
		                          .pid = pid,
		                          .tid = tid,
		                          .flags = flags,
		                          .result = -EAGAIN };
	op_ref_get(&snapshotter->ref);
	if (reads_memory)
		op_tasks_interpreter(tasks, pid, &snapshot->interpreter);
	/*
	 * A process that stalls takes one thread, however often it is asked for, of its user's
	 * share.
	 */
	if (reads_memory || !snapshotter->iterator.image)
		snapshot->async.job.uid = user_of(pid);
	op_async_send(&snapshot->async, snapshotter->symbolizer,
	              op_queue_key(OP_QUEUE_PROC, (uint64_t)(reads_memory + 1) << 48 | pid));
	return snapshot;
}

static void release(struct op_ref *ref)
{
	struct op_snapshotter *snapshotter = CONTAINER_OF(ref, struct op_snapshotter, ref);

	op_bpf_object_close(&snapshotter->iterator);
	op_walker_client_free(snapshotter->spare_walker);
	free(snapshotter);
}

struct op_snapshotter *op_snapshotter_new(struct op_symbolizer *symbolizer,
                                          const struct op_snapshot_options *options)
{
	const char *cgroup = options->cgroup ?: "";
	struct op_snapshotter *snapshotter = calloc(1, sizeof(*snapshotter) + strlen(cgroup) + 1);

	if (!snapshotter)
		return NULL;
	op_ref_init(&snapshotter->ref, release);
	snapshotter->symbolizer = symbolizer;
	snapshotter->options = *options;
	snapshotter->options.cgroup = memcpy(snapshotter->cgroup, cgroup, strlen(cgroup) + 1);
	op_thread_iterator_load(&snapshotter->iterator, &snapshotter->no_iterator);
	return snapshotter;
}

void op_snapshotter_free(struct op_snapshotter *snapshotter)
{
	if (snapshotter)
		op_ref_put(&snapshotter->ref);
}

const char *op_snapshotter_limitation(const struct op_snapshotter *snapshotter)
{
	return snapshotter->iterator.image ? NULL : snapshotter->no_iterator.text;
}
