/* A process that tidies up when opfs tells it to, or when opfs dies, even by SIGKILL. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Start from { 0 }. */
struct opfs_cleanup {
	pid_t pid;
	/* A pair of sockets. The keeper acts once no process holds `leash` any more. */
	int leash;
	int other_end;
};

/*
 * `tidy` runs in the keeper, on a copy of memory as it is now. Start the keeper before making what
 * it is to remove.
 */
int opfs_cleanup_start(struct opfs_cleanup *cleaner,
                       int (*tidy)(const void *job, struct op_error *err), const void *job,
                       struct op_error *err);

/* Has it tidy up now, and waits. It prints its own failure. */
void opfs_cleanup_finish(struct opfs_cleanup *cleaner);
