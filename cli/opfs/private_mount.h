/*
 * A mount that lies in no mount namespace and is reached only through a descriptor. The kernel
 * drops it with that descriptor, and the daemon then ends, so nothing can be left behind.
 */
#pragma once

#include <sys/types.h>

#include "cli/opfs/ancestor.h"

/*
 * Returns the descriptor of its root, or -errno. The daemon is a child, for the caller to wait for.
 * `options` are the daemon's, as for -o, or NULL. `ancestor`, unless NULL, is started for it.
 */
int opfs_private_mount(const char *options, struct opfs_ancestor *ancestor, pid_t *daemon,
                       struct op_error *err);
