/* Finding and starting the daemon, and other programs that opfs needs. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"

/* The daemon of the build tree that we run from, or the one beside us, or the installed one. */
int opfs_find_daemon(struct op_text *path, struct op_error *err);

/* Runs `oprofilefs -o OPTIONS DIR`, which leaves a mount that lasts. `options` may be "". */
int opfs_mount(const char *options, const char *dir, struct op_error *err);

enum {
	OPFS_PASSED_FD = 3,
};

struct opfs_spawn {
	const char *const *argv; /* argv[0] is looked up in PATH */
	const char *variable;    /* NAME=VALUE to add to its environment, or NULL */
	int pass;                /* becomes its descriptor OPFS_PASSED_FD; -1 for none */
	const int *input;        /* becomes its standard input; NULL for none */
	bool tied;               /* it gets SIGTERM when we end, however that happens */
};

/*
 * Starts a program in a session of its own, out of the terminal's reach, with default signals and
 * with only standard error in common with us. Returns its pid, or -errno.
 */
pid_t opfs_spawn(const struct opfs_spawn *how, struct op_error *err);

/* Waits for a child, and returns its status as a shell would, or -errno. */
int opfs_wait(pid_t pid);

/* Starts a program and waits for it. Fails unless it exits with 0. */
int opfs_spawn_and_wait(const struct opfs_spawn *how, struct op_error *err);

/* As fork, but the child has a session of its own and every signal blocked. */
pid_t opfs_fork_sheltered(struct op_error *err);
