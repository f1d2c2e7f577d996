/*
 * Runs a walker on the host, on another process's memory. The result is right only if the thread
 * does not run meanwhile. A read may wait for a page, so keep it out of the draining.
 */
#pragma once

#include "base/walkers.h"
#include "runtimes/language.h"

/* An interpreter in one process. Plain data. */
struct op_remote_target {
	const struct op_language *language;
	struct op_walk_target target;
};

struct op_remote_thread {
	uint32_t pid;
	uint32_t tid;            /* as the thread itself sees it */
	uint64_t thread_pointer; /* 0 if it is not known */
};

/* Buffers and caches, for one thread at a time. */
struct op_remote;

/* Returns NULL when out of memory. */
struct op_remote *op_remote_new(void);
void op_remote_free(struct op_remote *remote);

/*
 * Returns the data of an OP_SECTION_INTERPRETED, valid until the next call. A line table comes only
 * now and then, so all results of one op_remote should go to the same op_tasks.
 */
struct op_section op_remote_walk(struct op_remote *remote, const struct op_remote_target *target,
                                 struct op_remote_thread thread);

/* The same for the readers of a source. Its process is an op_remote_target. */
extern const struct op_host_walker op_remote_walker;
