/*
 * Targets that have no events of their own to inherit: in a run that traces the scheduler, and
 * after a storm of forks. A BPF program keeps a bit for each process, and gives it to the children.
 */
#include <poll.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "sources/live/internal.h"

/* A pidfd is readable once all of its threads have exited. One that cannot be asked may live. */
static bool lives(uint32_t pid)
{
	AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);

	if (pidfd < 0)
		return errno != ESRCH && errno != EINVAL && errno != ENOENT;
	return poll(&(struct pollfd){ pidfd, POLLIN, 0 }, 1, 0) <= 0;
}

static bool has_living_target(const struct op_live *live)
{
	return op_bpf_targets_have(live->marks, live->living_target) && lives(live->living_target);
}

bool op_live_traced_targets_gone(struct op_live *live)
{
	const uint64_t forks = __atomic_load_n(&live->marks->forks, __ATOMIC_SEQ_CST);

	if (has_living_target(live))
		return false;
	/* The marks of processes that have gone may be millions. */
	AUTO_CLOSEDIR DIR *proc = opendir("/proc");

	for (const struct dirent *entry; proc && (errno = 0, entry = readdir(proc));) {
		live->living_target = (uint32_t)strtoul(entry->d_name, NULL, 10);
		if (has_living_target(live))
			return false;
	}
	if (!proc || errno)
		return false;
	/* A parent that has gone meanwhile may have left a child where we had already looked. */
	return forks == __atomic_load_n(&live->marks->forks, __ATOMIC_SEQ_CST);
}

/* Scans until one finds no process that could have forked without its bit. */
int op_live_mark_targets(struct op_live *live, struct op_error *err)
{
	struct op_process_tree *tree = &live->processes;
	size_t marked = 0;

	for (size_t i = 0; i < live->plan.pid_count; i++)
		if (!op_process_tree_add(tree, live->plan.pids[i]))
			return op_fail_memory(err);
	/* With children at new, the first scan only notes those that are too old. */
	for (int result = op_process_tree_scan(tree, err);;
	     result = op_process_tree_scan(tree, err)) {
		bool has_new = false;

		if (result < 0)
			return result;
		for (; marked < tree->pids.count; marked++) {
			const uint32_t pid = tree->pids.items[marked];

			has_new |= op_bpf_targets_add(live->marks, pid);
			op_live_note_target(live, pid);
		}
		if (!has_new)
			break;
	}
	live->living_target = live->plan.pids[0];
	return op_live_traced_targets_gone(live)
	               ? op_fail(err, ESRCH, "the processes in pids have gone; write others")
	               : 0;
}

bool op_live_is_bystanders(const struct op_live *live, const struct op_sideband *sideband)
{
	switch (sideband->kind) {
	case OP_SIDEBAND_FORK:
		/* This record is written before the child has its bit. */
		return !op_bpf_targets_have(live->marks, sideband->parent.pid) ||
		       (sideband->pid != sideband->parent.pid && !live->marks->follows_children);
	case OP_SIDEBAND_EXIT:
	case OP_SIDEBAND_COMM:
	case OP_SIDEBAND_EXEC:
	case OP_MMAP:
		return !op_bpf_targets_have(live->marks, sideband->pid);
	default:
		return false;
	}
}
