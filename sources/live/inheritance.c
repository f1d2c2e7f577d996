#include "sources/live/inheritance.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/file.h"
#include "sources/live/process_tree.h"

/* More CPU time than one clone() takes: this, and some for each page whose entry a fork copies. */
#define CLONE_NS NS_PER_MS
#define CLONE_NS_PER_PAGE 50
/* A thread that neither sleeps nor gets CPU time is waited for this long. */
#define MAX_SETTLE_NS (250 * NS_PER_MS)
/* Records of one tid this close together tell of one fork, not of a reused id. */
#define SAME_FORK_NS (250 * NS_PER_MS)

struct op_target_thread *op_inheritance_thread(struct op_inheritance *inheritance, uint32_t pid,
                                               uint32_t tid)
{
	struct op_target_thread *thread = op_map_get(&inheritance->by_tid, tid);

	if (thread)
		return thread;
	if (!(thread = op_arena_alloc(&inheritance->arena, sizeof(*thread))))
		return NULL;
	*thread = (struct op_target_thread){ .pid = pid, .tid = tid };
	if (!OP_VECTOR_PUSH(&inheritance->threads, thread) ||
	    !op_map_put(&inheritance->by_tid, tid, thread))
		return NULL;
	return thread;
}

enum op_coverage op_inheritance_of_fork(struct op_inheritance *inheritance,
                                        const struct op_sideband *fork,
                                        struct op_target_thread **root)
{
	const struct op_target_thread *child = op_map_get(&inheritance->by_tid, fork->tid);
	struct op_target_thread *parent = op_map_get(&inheritance->by_tid, fork->parent.tid);

	/* Each event that asks for forks writes its own record, and the first has told all. */
	if (!parent || (child && child->forked_at && fork->time - child->forked_at < SAME_FORK_NS))
		return OP_COVERAGE_NONE;
	*root = parent->root;
	if (parent->coverage != OP_COVERAGE_OWN)
		return parent->coverage;
	if (fork->time < parent->first_open)
		return OP_COVERAGE_NONE;
	if (parent->settled_at && fork->time > parent->settled_at)
		return OP_COVERAGE_INHERITED;
	if (fork->time > parent->last_open)
		parent->settled_at = fork->time;
	return OP_COVERAGE_DOUBTFUL;
}

void op_inheritance_take_switch(struct op_inheritance *inheritance,
                                const struct op_sideband *sideband)
{
	struct op_target_thread *thread = op_map_get(&inheritance->by_tid, sideband->tid);

	if (thread && thread->coverage == OP_COVERAGE_DOUBTFUL)
		thread->coverage = OP_COVERAGE_INHERITED;
}

void op_inheritance_uncover(struct op_inheritance *inheritance, const struct op_target_thread *root)
{
	for (size_t i = 0; i < inheritance->threads.count; i++) {
		struct op_target_thread *thread = inheritance->threads.items[i];

		if (root && thread->root != root)
			continue;
		thread->coverage = OP_COVERAGE_NONE;
		thread->root = NULL;
		thread->has_sentinel = false;
		thread->wants_sentinel = root;
	}
}

void op_inheritance_free(struct op_inheritance *inheritance)
{
	free(inheritance->threads.items);
	op_map_free(&inheritance->by_tid);
	op_arena_free(&inheritance->arena);
}

/* The figure lags by up to a tick while the thread runs, so its first step proves nothing. */
static bool has_run_for(struct op_target_thread *thread, uint64_t wanted_ns)
{
	char path[64];
	char line[80];

	snprintf(path, sizeof(path), "/proc/%u/task/%u/schedstat", thread->pid, thread->tid);
	if (op_read_line(AT_FDCWD, path, line, sizeof(line)) < 0)
		return false;
	const uint64_t runtime = strtoull(line, NULL, 10) + 1;

	if (!thread->runtime[0])
		thread->runtime[0] = runtime;
	else if (!thread->runtime[1] && runtime != thread->runtime[0])
		thread->runtime[1] = runtime;
	return thread->runtime[1] && runtime - thread->runtime[1] >= wanted_ns;
}

void op_target_thread_observe(struct op_target_thread *thread)
{
	struct op_task_stat stat = { .state = 'R' };
	const int result = op_task_stat_read(thread->pid, thread->tid, &stat);

	thread->gone |= result == -ESRCH || stat.state == 'Z' || stat.state == 'X';
	if (thread->coverage != OP_COVERAGE_OWN)
		return;
	/* Inside clone() a thread runs, or sleeps uninterruptibly. */
	if (thread->gone || (stat.state != 'R' && stat.state != 'D') ||
	    has_run_for(thread, CLONE_NS + stat.resident_pages * CLONE_NS_PER_PAGE) ||
	    op_now() - thread->last_open > MAX_SETTLE_NS)
		thread->settled_at = op_now();
}
