/*
 * Lets opfs end when it is told to while the daemon does not answer. A thread that waits for a FUSE
 * reply sees no blocked signal, so another thread watches for them, and from then on probes the
 * daemon. A daemon that is only slow to make a report still answers the probe.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* What the watchdog must know of the opfs command. */
struct opfs_watch {
	pid_t command; /* the child that is profiled, or 0 */
	int exit_status;
};

struct opfs_watchdog;

/*
 * Both need the signals caught already, and return NULL on failure. The first watches a private
 * daemon, and kills it if it stays silent, so that every call on its mount fails. The second
 * watches another's daemon; if that stays silent, it exits the process, once the command has ended.
 */
struct opfs_watchdog *opfs_watchdog_private(pid_t daemon, int root, struct op_error *err);
struct opfs_watchdog *opfs_watchdog_shared(const char *mount, const struct opfs_watch *watch,
                                           struct op_error *err);

/* Call it after reading a termination signal, which the watchdog may then not see. */
void opfs_watchdog_arm(struct opfs_watchdog *watchdog);
void opfs_watchdog_free(struct opfs_watchdog *watchdog);
