/* Opens the memory of the command's descendants for a private daemon, as proc/memory.h tells. */
#pragma once

#include "base/error.h"

/* Start from zeroes. */
struct opfs_ancestor {
	pthread_t thread;
	int socket;
	bool started;
};

/* Returns the daemon's end of the socket, or -errno. */
int opfs_ancestor_start(struct opfs_ancestor *ancestor, struct op_error *err);
void opfs_ancestor_finish(struct opfs_ancestor *ancestor);
