/*
 * At the exec of a program that gains privileges, such as sudo, the kernel takes a task's events
 * away, and reports an exit. That comes before the program's first mapping, unlike a real one.
 * A run with pids then attaches again if it may, also to what the task has started meanwhile.
 */
#include <fcntl.h>
#include <stdio.h>

#include "base/file.h"
#include "base/parse.h"
#include "proc/thread_list.h"
#include "sources/live/internal.h"

/* The two records come closer together than this, and those of the shortest real program do not. */
#define MAX_GAP_NS (50 * NS_PER_US)

enum {
	MAX_GENERATIONS = 8,
	ATTEMPTS = 3,
	MAX_EVENT_IDS = 1 << 20, /* which stay known, since their samples may yet be read */
};

struct ids {
	OP_VECTOR(uint32_t) list;
};

static void free_ids(struct ids *ids)
{
	free(ids->list.items);
}

void op_live_note_set_id(struct op_live *live, const struct op_sideband *sideband)
{
	struct op_live_exec *exec = &live->execs[sideband->tid % OP_LIVE_EXECS];

	if (sideband->kind == OP_SIDEBAND_EXEC) {
		*exec = (struct op_live_exec){ sideband->time, sideband->tid };
		snprintf(exec->comm, sizeof(exec->comm), "%s", sideband->name);
	} else if (exec->pid == sideband->tid && exec->time <= sideband->time &&
	           (sideband->kind == OP_MMAP || sideband->kind == OP_SIDEBAND_EXIT)) {
		exec->exited_at = sideband->time;
		exec->cpu = sideband->cpu;
		if (sideband->kind == OP_SIDEBAND_EXIT && !OP_VECTOR_PUSH(&live->detached, *exec))
			live->info.caveats |= OP_CAVEAT_SET_ID_LEFT_OUT;
		exec->pid = 0;
	}
}

/* One that is older than the exec has kept its events, or is not a target. */
static bool is_new_child(const struct op_live *live, uint32_t pid)
{
	return live->plan.child_filter.children != OP_CHILDREN_NONE && !live->info.lost_sideband &&
	       pid != live->plan.child_filter.client && !op_live_may_be_target(live, pid) &&
	       !op_map_get(&live->processes.seen, pid);
}

static void list_offspring(const struct op_live *live, uint32_t pid, struct ids *threads,
                           struct ids *children)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%u/task", pid);
	AUTO_CLOSEDIR DIR *dir = opendir(path);
	AUTO_THREAD_LIST struct op_thread_list all = { 0 };

	if (dir)
		op_thread_list_read(&all, dir);
	for (size_t i = 0; i < all.tids.count; i++) {
		const uint32_t tid = all.tids.items[i];
		AUTO_TEXT struct op_text list = { 0 };

		snprintf(path, sizeof(path), "%u/children", tid);
		if ((tid != pid && !OP_VECTOR_PUSH(&threads->list, tid)) ||
		    op_read_file(dirfd(dir), path, MIB, &list) < 0 || !*op_text_string(&list))
			continue;
		for (char *rest = list.data, *item; (item = op_next_item(&rest));) {
			const uint32_t child = (uint32_t)strtoul(item, NULL, 10);

			if (is_new_child(live, child) && !OP_VECTOR_PUSH(&children->list, child))
				return;
		}
	}
}

/*
 * `birth` is the record that makes the process known. Its offspring are listed first, since those
 * that come later inherit the events. Returns 0 or -errno.
 */
static int attach_process(struct op_live *live, struct op_sink *sink, struct op_sideband birth,
                          int generations)
{
	CLEANUP(free_ids) struct ids threads = { 0 };
	CLEANUP(free_ids) struct ids children = { 0 };
	const uint32_t pid = birth.pid;
	int result = -ESRCH;

	list_offspring(live, pid, &threads, &children);
	/* Such a program may exec another just then. */
	for (int i = 0; i < ATTEMPTS && result == -ESRCH; i++) {
		live->attached_again_at[pid % OP_LIVE_EXECS] =
			(struct op_live_attached){ op_now(), pid };
		result = op_live_attach_late(live, pid);
	}
	const struct op_sideband gap = { birth.time, OP_SIDEBAND_LOST, birth.cpu, pid,
		                         pid,        .name = "" };

	if (result < 0 || !op_live_enqueue_sideband(live, sink, &birth) ||
	    !op_live_enqueue_sideband(live, sink, &gap))
		return result ?: -ENOMEM;
	birth.kind = OP_SIDEBAND_FORK;
	birth.name = "";
	birth.parent.pid = birth.parent.tid = pid;
	for (size_t i = 0; i < threads.list.count; i++)
		op_live_attach_late(live, threads.list.items[i]);
	for (size_t i = 0; generations && i < children.list.count; i++) {
		birth.pid = birth.tid = children.list.items[i];
		attach_process(live, sink, birth, generations - 1);
	}
	return 0;
}

/* With a cgroup, the task may have left it, and be none of the run's business by now. */
static int attach_again(struct op_live *live, struct op_sink *sink, const struct op_live_exec *exec)
{
	const struct op_sideband again = { exec->exited_at, OP_SIDEBAND_EXEC, exec->cpu,
		                           exec->pid,       exec->pid,        .name = exec->comm };

	if (live->plan.child_filter.is_within || live->channel_by_id.count > MAX_EVENT_IDS)
		return -EPERM;
	/* After a storm of forks no event is opened, whose failure would show a real exit. */
	if (live->marks && exec->exited_at - exec->time >= MAX_GAP_NS)
		return -ESRCH;
	return live->stopped ? -ESRCH : attach_process(live, sink, again, MAX_GENERATIONS);
}

/* Records of different CPUs come in any order, so a real exit may seem to be the other kind. */
void op_live_follow_set_id(struct op_live *live, struct op_sink *sink)
{
	for (size_t i = 0; i < live->detached.count; i++) {
		const struct op_live_exec *exec = &live->detached.items[i];
		const struct op_live_attached *last =
			&live->attached_again_at[exec->pid % OP_LIVE_EXECS];

		if (last->pid == exec->pid && last->time > exec->exited_at)
			continue;
		const int result = attach_again(live, sink, exec);

		if (result == 0)
			live->info.caveats |= OP_CAVEAT_SET_ID_LATE;
		else if (result != -ESRCH || exec->exited_at - exec->time < MAX_GAP_NS)
			live->info.caveats |= OP_CAVEAT_SET_ID_LEFT_OUT;
	}
	live->detached.count = 0;
}
