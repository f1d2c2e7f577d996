/*
 * Reads source files as the process that opened a report could: through its root and working
 * directory, on a thread that has taken its ids and groups and given up the daemon's capabilities.
 */
#pragma once

#include <sys/types.h>

#include "base/source_file.h"

struct op_instance_dir;

struct op_asker {
	struct op_source_reader reader;
	struct op_instance_dir *instance_dir; /* which may have only so many threads that stall */
	size_t max_bytes;
	/* As the FUSE request gives them. That thread must be waiting for the answer. */
	pid_t thread;
	uid_t uid;
	gid_t gid;
};

/* The `read` of an op_asker. */
bool op_asker_read(struct op_source_reader *reader, struct op_source_file *files, size_t count);
