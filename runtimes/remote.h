/*
 * Runs a walker on the host, on another process's memory. The result is right only if the thread
 * does not run meanwhile. A read may wait for a page, so keep it out of the draining. The
 * daemon goes through runtimes/walker/client.h.
 */
#pragma once

#include "base/section.h"
#include "runtimes/language.h"

/* An interpreter in one process. Plain data. */
struct op_remote_target {
	const struct op_language *language;
	struct op_walk_target target;
};

struct op_remote_thread {
	uint32_t pid; /* these two as the thread itself sees them */
	uint32_t tid;
	uint32_t outer_tid;      /* as the daemon does */
	uint64_t thread_pointer; /* 0 if it is not known */
	uint64_t robust_list;    /* the same */
};

/* Buffers and caches, for one thread at a time. */
struct op_remote;

/* Returns NULL when out of memory. */
struct op_remote *op_remote_new(void);
void op_remote_free(struct op_remote *remote);
/* Has the next walks read an open /proc/PID/mem, which takes no privilege. */
void op_remote_use_file(struct op_remote *remote, int file);
/* Has the next walk bring all that its lines need. */
void op_remote_forget(struct op_remote *remote);

/*
 * Returns the data of an OP_SECTION_INTERPRETED, valid until the next call. A line table comes only
 * now and then, so all results of one op_remote should go to the same op_tasks.
 */
struct op_section op_remote_walk(struct op_remote *remote, const struct op_remote_target *target,
                                 struct op_remote_thread thread);
