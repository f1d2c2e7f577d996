/* Messages that carry descriptors, between the daemon and the processes that work for it. */
#pragma once

#include "base/error.h"

enum {
	OP_WORKER_FDS_MAX = 204,
};

/* Sends one message with up to OP_WORKER_FDS_MAX descriptors. Never waits. Returns 0 or -errno. */
int op_worker_send(int socket, const void *bytes, size_t size, const int *fds, size_t count);

/* Waits for a message of just that size. Returns the number of descriptors, or -errno. */
int op_worker_receive(int socket, void *bytes, size_t size, int fds[OP_WORKER_FDS_MAX]);
