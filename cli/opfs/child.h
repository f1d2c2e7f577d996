/*
 * The command to be profiled: a child that waits before exec. It is forked before opfs changes
 * anything about itself, so it gets the descriptors, signals, limits and namespaces that opfs got.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Start from { .gate = -1 }. */
struct opfs_child {
	pid_t pid;       /* 0 once it has been waited for */
	int gate;        /* open while the child is held; it exits if this closes */
	int status;      /* as waitpid gave it */
	uint64_t cpu_ns; /* once it has ended: with that of the children that it waited for */
};

int opfs_child_hold(struct opfs_child *child, char *const *argv, struct op_error *err);

/*
 * Lets it exec. `reader`, unless 0, is a process that is to read its interpreter's frames. Returns
 * 0, or the -errno of a failed exec.
 */
int opfs_child_release(struct opfs_child *child, pid_t reader);

/* Whether it has ended, without waiting. */
bool opfs_child_poll(struct opfs_child *child);

/* Waits for it to end; one that is still held never runs. */
void opfs_child_finish(struct opfs_child *child);
