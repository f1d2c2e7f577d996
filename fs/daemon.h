/* Daemonizing: detaching from the caller, and telling it when the mount answers. */
#pragma once

#include "fs/options.h"

/*
 * Forks. The caller waits for the child to be ready or to fail, and exits accordingly. The child
 * gets the descriptor for op_daemon_ready, or -errno.
 */
int op_daemon_detach(const struct op_options *options, struct op_error *err);

/* `parent` is that descriptor, or -1 in the foreground. */
void op_daemon_ready(const struct op_options *options, int parent);

/* Blocks the signals that end the daemon, and returns a signalfd for them, or -errno. */
int op_daemon_signals(struct op_error *err);
