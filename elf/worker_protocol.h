/*
 * What the daemon and the indexer program say to each other.
 *
 * The program's first process reads sockets from its standard input, one a message, and forks a
 * worker for each; it never holds a file itself. The worker finds one op_worker_request on its
 * socket, with the descriptors, writes its answer to the output, and replies with an op_error.
 */
#pragma once

#include "base/error.h"

enum op_worker_kind {
	OP_WORKER_INDEX,    /* answer: an index */
	OP_WORKER_DEMANGLE, /* input: strings; answer: as many strings */
	OP_WORKER_LINES,    /* input: rising 64-bit file offsets; answer: 32-bit lines and paths */
	OP_WORKER_FIND,     /* input: a function's name; answer: its 64-bit file offset */
	OP_WORKER_CHECK_OFFSET, /* input and answer: a 64-bit file offset that can be probed */
};

enum op_worker_file {
	OP_WORKER_IMAGE,
	OP_WORKER_DEBUG,
	OP_WORKER_ARGS,
	OP_WORKER_OUTPUT,
	OP_WORKER_FILES,
};

struct op_worker_limits {
	uint64_t ns;
	uint64_t memory;
	uint64_t answer; /* bytes */
};

/* The errno of a worker that could not allocate once its limit on memory was in force. */
#define OP_WORKER_OVER_MEMORY ENOBUFS

struct op_worker_request {
	uint32_t magic; /* OP_INDEX_MAGIC, in case the program was upgraded under the daemon */
	uint32_t kind;
	uint32_t contents;
	uint32_t files; /* a bit for each op_worker_file that comes with it, in that order */
	struct op_worker_limits limits;
};

/* Sends one message with up to OP_WORKER_FILES descriptors. Never waits. Returns 0 or -errno. */
int op_worker_send(int socket, const void *bytes, size_t size, const int *fds, size_t count);

/* Waits for a message of just that size. Returns the number of descriptors, or -errno. */
int op_worker_receive(int socket, void *bytes, size_t size, int fds[OP_WORKER_FILES]);
