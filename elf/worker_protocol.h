/*
 * What the daemon and the indexer program say to each other.
 *
 * The program's first process reads sockets from its standard input, one a message, and forks a
 * worker for each; it never holds a file itself. The worker finds one op_job_request on its socket,
 * with the descriptors, writes its answer to the output, and replies with an op_error.
 */
#pragma once

#include "base/error.h"

enum op_job_kind {
	OP_JOB_INDEX,    /* answer: an index */
	OP_JOB_DEMANGLE, /* input: strings; answer: as many strings */
	OP_JOB_LINES,    /* input: rising 64-bit file offsets; answer: for each a 32-bit line and a
	                    path */
	OP_JOB_FIND,     /* input: a function's name; answer: its 64-bit file offset */
	OP_JOB_CHECK_OFFSET, /* input: a 64-bit file offset; answer: the same, if it can be probed
	                      */
};

enum op_job_file {
	OP_JOB_IMAGE,
	OP_JOB_DEBUG,
	OP_JOB_INPUT,
	OP_JOB_OUTPUT,
	OP_JOB_FILES,
};

struct op_job_limits {
	uint64_t ns;
	uint64_t memory;
	uint64_t answer; /* bytes */
};

/* The errno of a worker that could not allocate once its limit on memory was in force. */
#define OP_JOB_OVER_MEMORY ENOBUFS

struct op_job_request {
	uint32_t magic; /* OP_INDEX_MAGIC, in case the program was upgraded under the daemon */
	uint32_t kind;
	uint32_t parts;
	uint32_t files; /* a bit for each op_job_file that comes with it, in that order */
	struct op_job_limits limits;
};

/* One message with up to OP_JOB_FILES descriptors. Never waits. Gives 0 or -errno. */
int op_job_send(int socket, const void *bytes, size_t size, const int *fds, size_t count);

/* Waits for a message of just that size. Gives the number of descriptors, or -errno. */
int op_job_receive(int socket, void *bytes, size_t size, int fds[OP_JOB_FILES]);
