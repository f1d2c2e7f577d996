/* Runs one of the programs that work in a sandbox. */
#pragma once

#include "base/error.h"

/* Returns a socket for messages. It is close-on-exec, as is its peer, `*theirs`; or -errno. */
int op_worker_socket(int *theirs, struct op_error *err);

/*
 * Returns a socket whose peer is the program's standard input, or -errno. The first two arguments
 * are those of op_find_program.
 */
int op_worker_spawn(const char *build_folder, const char *program, pid_t *pid,
                    struct op_error *err);
