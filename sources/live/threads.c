/*
 * Opens the events of task scope so that each thread of the targets has them exactly once, without
 * stopping any. Threads go on being born meanwhile, and sources/live/inheritance.h tells what each
 * has inherited. Where that stays in doubt, its ancestor's events are closed, which takes their
 * copies along, and opened again.
 */
#include <stdio.h>

#include "proc/thread_list.h"
#include "sources/live/attacher.h"

/* How long attaching may go on, after every thread has had its first turn. */
#define GIVE_UP_NS (10 * NS_PER_SEC)
/* The rings of side-band records are read at least this often. */
#define SLICE_NS NS_PER_MS
/* A doubtful thread gets this long to run or to exit, doubled at each attempt up to a limit. */
#define DOUBT_NS NS_PER_MS
#define MAX_DOUBT_DOUBLINGS 9
#define WITNESS_BYTES (2 * MIB)

/* ---- Opening */

static bool is_named(const struct op_live_plan *plan, uint32_t pid)
{
	for (size_t i = 0; i < plan->pid_count; i++)
		if (plan->pids[i] == pid)
			return true;
	return false;
}

/* Returns -ESRCH, and leaves `err` alone, for a thread that is to be passed over. */
static int open_event(struct op_attacher *attacher, struct op_channel *channel,
                      const struct op_target_thread *thread, uint32_t cpu)
{
	struct op_live *live = attacher->live;
	const int result = op_live_open_event(live, channel, (int)thread->tid, cpu);

	if (result == 0 || result == -ESRCH)
		return result;
	/* Some drivers know nothing of a CPU that is offline. */
	if (cpu != OP_ANY_CPU && !op_cpuset_has(attacher->online, cpu))
		return 0;
	if ((result == -EACCES || result == -EPERM) && !channel->evsel &&
	    !is_named(&live->plan, thread->pid)) {
		live->info.caveats |= OP_CAVEAT_CHILD_DENIED;
		return -ESRCH;
	}
	return op_live_refuse_event(live, channel, (int)thread->tid, -result, attacher->err);
}

static int open_channel(struct op_attacher *attacher, struct op_channel *channel,
                        const struct op_target_thread *thread)
{
	const struct op_live *live = attacher->live;
	int result = 0;

	if (channel->scope != OP_SCOPE_TASK)
		return 0;
	if (channel->any_cpu)
		return open_event(attacher, channel, thread, OP_ANY_CPU);
	/* In a run that only counts, it writes nothing, but hangs up when its tasks have gone. */
	if (channel == &live->channels[0] && !live->writer)
		return open_event(attacher, channel, thread, op_cpuset_end(attacher->online) - 1);
	for (uint32_t cpu = 0; cpu < live->cpu_end && result == 0; cpu++)
		if (op_cpuset_has(attacher->cpus, cpu) && op_live_belongs_on(live, channel, cpu))
			result = open_event(attacher, channel, thread, cpu);
	return result;
}

static int attach_thread(struct op_attacher *attacher, struct op_target_thread *thread)
{
	struct op_live *live = attacher->live;
	int result = 0;

	thread->coverage = OP_COVERAGE_OWN;
	thread->root = thread;
	thread->settled_at = thread->runtime = 0;
	thread->has_sentinel = thread->wants_sentinel && attacher->sees_forks;
	thread->first_open = op_now();
	if (attacher->sees_forks)
		result = open_channel(attacher, &attacher->forks, thread);
	for (size_t i = 0; i < live->channel_count && result == 0; i++)
		result = open_channel(attacher, &live->channels[i], thread);
	if (result == 0 && thread->has_sentinel)
		result = open_channel(attacher, &attacher->sentinel, thread);
	thread->last_open = op_now();
	thread->gone = result == -ESRCH;
	op_inheritance_observe(&attacher->inheritance, thread);
	return result == -ESRCH ? 0 : result;
}

static bool needs_events(const struct op_target_thread *thread)
{
	return thread->coverage == OP_COVERAGE_NONE && !thread->gone;
}

/* Runs with the newest descriptor table, until that is full or the rings are due to be read. */
static void attach_slice(void *argument)
{
	struct op_attacher *attacher = argument;
	struct op_live *live = attacher->live;
	size_t room = op_live_table_room(live, attacher->fds_per_thread);
	const uint64_t end = op_now() + SLICE_NS;

	while (attacher->left) {
		struct op_target_thread *thread =
			attacher->inheritance.threads.items[--attacher->left];
		const size_t first = live->events.count;

		if (!needs_events(thread))
			continue;
		attacher->result = attach_thread(attacher, thread);
		for (size_t i = first; i < live->events.count; i++) {
			live->events.items[i].tid = thread->tid;
			live->events.items[i].table = op_live_newest_table(live);
		}
		if (attacher->result < 0 || op_now() > end || room-- <= 1)
			return;
	}
}

/*
 * Attaches to each thread that is known by now and has no events. The newest come first: where each
 * starts the next, only the last can pass the events on, and it soon has started its own.
 */
static int attach_uncovered(struct op_attacher *attacher)
{
	struct op_live *live = attacher->live;
	int result = 0;

	for (attacher->left = attacher->inheritance.threads.count; attacher->left && result == 0;) {
		if (!needs_events(attacher->inheritance.threads.items[attacher->left - 1])) {
			attacher->left--;
			continue;
		}
		if (!op_live_table_room(live, attacher->fds_per_thread) &&
		    (result = op_live_add_table(live, attacher->err)) < 0)
			break;
		op_fd_table_call(op_live_newest_table(live), attach_slice, attacher);
		result = attacher->result < 0 ? attacher->result
		                              : op_attacher_take_records(attacher);
	}
	return result;
}

/* ---- Rounds */

static int list_process(struct op_attacher *attacher, uint32_t pid)
{
	struct op_inheritance *inheritance = &attacher->inheritance;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/task", pid);

	AUTO_CLOSEDIR DIR *dir = opendir(path);
	AUTO_THREAD_LIST struct op_thread_list list = { 0 };
	const int result = dir ? op_thread_list_read(&list, dir) : op_negative(errno);

	if (result < 0 && result != -ENOENT && result != -ESRCH)
		return op_fail_system(attacher->err, -result, "cannot list %s", path);
	for (size_t i = 0; i < list.tids.count; i++) {
		const uint32_t tid = list.tids.items[i];

		if (op_map_get(&inheritance->by_tid, tid))
			continue;
		struct op_target_thread *thread = op_inheritance_thread(inheritance, pid, tid);

		if (!thread)
			return op_fail_memory(attacher->err);
		/* A new thread is likelier than most to start another. */
		thread->wants_sentinel = attacher->deadline;
	}
	return 0;
}

static int list_threads(struct op_attacher *attacher)
{
	struct op_process_tree *tree = &attacher->live->processes;
	const size_t known = attacher->inheritance.threads.count;
	int result = 0;

	if (attacher->live->follows_members)
		op_live_list_members(attacher->live);
	else
		result = op_process_tree_scan(tree, attacher->err);
	for (size_t i = 0; i < tree->pids.count && result == 0; i++)
		result = list_process(attacher, tree->pids.items[i]);
	if (!attacher->sees_forks && known && attacher->inheritance.threads.count > known) {
		attacher->sees_forks = true;
		op_attacher_detach(attacher, NULL);
	}
	return result < 0 ? result : op_attacher_take_records(attacher);
}

static bool is_doubtful(const struct op_target_thread *thread)
{
	return thread->coverage == OP_COVERAGE_DOUBTFUL && !thread->gone;
}

static bool is_unsettled(const struct op_target_thread *thread)
{
	return thread->coverage == OP_COVERAGE_OWN && !thread->settled_at;
}

static bool has_any(const struct op_attacher *attacher,
                    bool (*test)(const struct op_target_thread *))
{
	for (size_t i = 0; i < attacher->inheritance.threads.count; i++)
		if (test(attacher->inheritance.threads.items[i]))
			return true;
	return false;
}

static bool is_pending(const struct op_target_thread *thread)
{
	return needs_events(thread) || is_doubtful(thread) || is_unsettled(thread);
}

/*
 * Detaches the roots of threads whose coverage stays doubtful, and closes sentinels, whose records
 * could fill the rings. */
static void resolve_doubts(struct op_attacher *attacher)
{
	struct op_target_thread **threads = attacher->inheritance.threads.items;
	const size_t count = attacher->inheritance.threads.count;
	bool spent = false;

	for (size_t i = 0; i < count; i++)
		if (is_doubtful(threads[i]))
			threads[i]->root->in_doubt = true;
	for (size_t i = 0; i < count; i++) {
		struct op_target_thread *root = threads[i];
		const uint64_t max_wait = DOUBT_NS << MIN(root->attempts, MAX_DOUBT_DOUBLINGS);

		if (root->in_doubt && op_now() - root->last_open > max_wait) {
			root->attempts++;
			op_attacher_detach(attacher, root);
		} else if (!root->in_doubt && root->has_sentinel && root->settled_at) {
			root->has_sentinel = false;
			spent = true;
		}
		root->in_doubt = false;
	}
	if (spent)
		op_attacher_close_sentinels(attacher);
}

static int observe_threads(struct op_attacher *attacher)
{
	uint64_t due = op_now() + SLICE_NS;
	int result = 0;

	for (size_t i = 0; i < attacher->inheritance.threads.count && result == 0; i++) {
		struct op_target_thread *thread = attacher->inheritance.threads.items[i];

		if (!is_doubtful(thread) && !is_unsettled(thread))
			continue;
		op_inheritance_observe(&attacher->inheritance, thread);
		if (op_now() > due) {
			result = op_attacher_take_records(attacher);
			due = op_now() + SLICE_NS;
		}
	}
	return result < 0 ? result : op_attacher_take_records(attacher);
}

static bool is_late(const struct op_attacher *attacher)
{
	return attacher->deadline && op_now() > attacher->deadline;
}

/* Ends when a listing, made after every known thread was seen to, shows no other. */
static int attach_until_settled(struct op_attacher *attacher)
{
	int result = list_threads(attacher);

	while (result == 0 && has_any(attacher, is_pending) && !is_late(attacher)) {
		if ((result = attach_uncovered(attacher)) < 0 ||
		    (result = observe_threads(attacher)) < 0)
			break;
		if (!attacher->deadline)
			attacher->deadline = op_now() + GIVE_UP_NS;
		resolve_doubts(attacher);
		if (!has_any(attacher, is_pending))
			result = list_threads(attacher);
		else if (!has_any(attacher, needs_events))
			usleep(SLICE_NS / 4 / NS_PER_US);
	}
	return result;
}

static int attach_all(struct op_attacher *attacher)
{
	for (;;) {
		int result = op_attacher_watch_forks(attacher);

		if (result == 0)
			result = attach_until_settled(attacher);
		op_attacher_close_temporary(attacher);
		/* What the temporary events wrote must not reach the run. */
		if (result < 0 || (result = op_attacher_take_records(attacher)) < 0 ||
		    !has_any(attacher, is_pending))
			return result;
		if (is_late(attacher))
			break;
		op_attacher_detach(attacher, NULL);
	}
	/* Doubtful threads are left as they are, since counting twice is the worse mistake. */
	attacher->live->info.caveats |= OP_CAVEAT_UNSETTLED;
	attacher->sees_forks = false;
	return attach_uncovered(attacher);
}

static size_t count_fds_per_thread(const struct op_live *live)
{
	size_t count = 2 * (size_t)live->cpu_end; /* of the temporary channels */

	for (size_t i = 0; i < live->channel_count; i++) {
		const struct op_channel *channel = &live->channels[i];
		const size_t group = channel->pmu_attr && channel->pmu_attr->has_leader ? 2 : 1;

		if (channel->scope == OP_SCOPE_TASK)
			count += group * (channel->any_cpu ? 1 : live->cpu_end);
	}
	return count;
}

int op_live_attach_tasks(struct op_live *live, const struct op_cpuset *cpus,
                         const struct op_cpuset *online, struct op_error *err)
{
	struct op_process_tree *tree = &live->processes;
	struct op_attacher attacher = { live, cpus, online, err };

	attacher.fds_per_thread = count_fds_per_thread(live);
	/* Under a limit they take the place of the merge queue, which is still empty. */
	attacher.inheritance.witness_room =
		MIN(WITNESS_BYTES, live->plan.max_ring_bytes ?: SIZE_MAX);
	for (size_t i = 0; i < live->plan.pid_count; i++)
		if (!op_process_tree_add(tree, live->plan.pids[i]))
			return op_fail_memory(err);
	const int result = attach_all(&attacher);

	for (size_t i = 0; live->follows_members && i < attacher.inheritance.threads.count; i++) {
		const struct op_target_thread *thread = attacher.inheritance.threads.items[i];

		op_live_note_covered(live, thread->tid, thread->gone ? op_now() : 0, thread->gone);
	}
	op_inheritance_free(&attacher.inheritance);
	free(attacher.records.items);
	for (size_t i = 0; i < tree->pids.count; i++)
		op_live_note_target(live, tree->pids.items[i]);
	if (result == 0 && live->plan.pid_count && !live->events.count)
		return op_fail(err, ESRCH, "the processes in pids have gone; write others");
	return result;
}
