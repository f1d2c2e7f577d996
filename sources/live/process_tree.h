/* The processes that a run follows: those named in `pids`, and descendants found in /proc. */
#pragma once

#include "base/error.h"
#include "base/table.h"
#include "base/vector.h"
#include "pmu/config.h"

struct op_child_filter {
	enum op_children children;
	/* If set, a descendant must pass it to be a member. Those of one that fails still may. */
	bool (*is_within)(uint32_t pid, const char *cgroup);
	const char *cgroup;
	uint32_t client; /* a process that, like the daemon, is nobody's descendant; or 0 */
};

/* Start from zeroes with `filter` set. */
struct op_process_tree {
	struct op_child_filter filter;
	OP_VECTOR(uint32_t) pids; /* the members, in the order in which they were added */
	struct op_map seen;       /* by pid, every process that has been judged */
	bool scanned;
};

/* Makes a process a member, if it is not one. Returns false when out of memory. */
bool op_process_tree_add(struct op_process_tree *tree, uint32_t pid);
/*
 * Adds the members' descendants: all, or with OP_CHILDREN_NEW those started since the first scan.
 * The daemon and its workers are nobody's descendants. May wait.
 */
int op_process_tree_scan(struct op_process_tree *tree, struct op_error *err);
void op_process_tree_free(struct op_process_tree *tree);

/* Some fields of a thread's status file. */
struct op_task_stat {
	char state;
	uint32_t parent;
	uint64_t resident_pages;
};

/* Returns 0, -ESRCH if the thread has been reaped, or another -errno. */
int op_task_stat_read(uint32_t pid, uint32_t tid, struct op_task_stat *stat);
