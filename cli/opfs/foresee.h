/*
 * Shows the daemon which programs a command is likely to run. An interpreter makes its first call
 * sooner than its file can be examined and its walker loaded, so both must be done before the run.
 * The daemon does that for the files that a target maps; a child inherits these mappings, and loses
 * them at its exec. A wrong guess costs only time.
 */
#pragma once

#include <sys/stat.h>

#include "base/util.h"

enum {
	OPFS_FORESEEN_MAX = 48
};

/* Start from zeroes. */
struct opfs_foreseen {
	struct {
		dev_t device;
		ino_t inode;
		void *mapping;
		size_t size;
	} files[OPFS_FORESEEN_MAX];
	size_t count;
	size_t words; /* that have been looked up */
};

/*
 * Maps the programs that the words of a command name, and their large libraries. It follows #!
 * lines, a script's lines that begin with exec, and variables of the environment.
 */
void opfs_foresee(struct opfs_foreseen *foreseen, char *const *argv);
void opfs_foreseen_unmap(struct opfs_foreseen *foreseen);

/*
 * Finds a program as execvp will, and opens it. `path` has PATH_MAX bytes. Returns -1 if it fails.
 */
int opfs_open_program(const char *name, char *path);
