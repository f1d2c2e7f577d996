/* Runs one of the programs that work without privileges. */
#pragma once

#include "base/error.h"

/* Returns a socket for messages. It is close-on-exec, as is its peer, `*theirs`; or -errno. */
int op_worker_socket(int *theirs, struct op_error *err);

struct op_worker_program {
	const char *build_folder; /* with `name`, as for op_find_program */
	const char *name;
	char *arguments[2];
	/*
	 * The environment may hold secrets, so only the entries that start so are passed on. Ends
	 * with NULL.
	 */
	const char *const *variables;
};

/* Returns a socket whose peer is the program's standard input, or -errno. */
int op_worker_spawn(const struct op_worker_program *program, pid_t *pid, struct op_error *err);
