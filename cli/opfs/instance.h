/* An instance with default settings, for as long as one command of opfs needs it. */
#pragma once

#include "cli/opfs/ancestor.h"
#include "cli/opfs/cleanup.h"
#include "cli/opfs/sample_files.h"
#include "cli/opfs/watchdog.h"

/* Start from { .dir = -1 }, and close it after a failure too. */
struct opfs_instance {
	int dir;
	pid_t daemon;                /* of a private mount */
	struct opfs_cleanup cleaner; /* on a shared mount */
	struct opfs_ancestor ancestor;
	struct opfs_watchdog *watchdog;
};

/*
 * With `mount` NULL, the top of a private mount. Otherwise a new instance on that mount. Where none
 * can be made, as inside an instance, the directory itself, whose settings are put back afterwards.
 * A caller that has caught signals passes `watch`; for any other it is NULL.
 */
int opfs_instance_open(struct opfs_instance *instance, const char *mount,
                       const struct opfs_watch *watch, struct op_error *err);
void opfs_instance_close(struct opfs_instance *instance);

/*
 * Opens `buffer` without blocking, after `enable`. It polls readable when there are samples, and
 * reads empty once the run has ended.
 */
int opfs_open_buffer(int dir, struct op_error *err);

/* Copies what is ready to `files`, if not NULL. Returns 1 at the end, 0, or -errno. */
int opfs_drain_buffer(int buffer, struct opfs_sample_files *files, struct op_error *err);
