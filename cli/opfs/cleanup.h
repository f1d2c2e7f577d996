/* A process that cleans up when opfs tells it to, or when opfs dies, even by SIGKILL. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Start from { 0 }. */
struct opfs_cleanup {
	pid_t pid;
	/* A socket pair. The cleanup process acts once no process holds `trigger` any more. */
	int trigger;
	int other_end;
};

/*
 * `clean_up` runs in the cleanup process, on a copy of memory as it is now. Start that process
 * before making what it is to remove.
 */
int opfs_cleanup_start(struct opfs_cleanup *cleaner,
                       int (*clean_up)(const void *argument, struct op_error *err),
                       const void *argument, struct op_error *err);

/* Triggers the cleanup now, and waits. The process prints its own failure. */
void opfs_cleanup_finish(struct opfs_cleanup *cleaner);
