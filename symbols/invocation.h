/*
 * How a process runs one program, from its fork or exec to its next exec: since when, as which
 * user, and with what command line. That is read on the work queue: it lies in the process's
 * memory, so reading it can wait for ever. Servers rewrite theirs, so it is read again, ever more
 * rarely.
 */
#pragma once

#include "base/ref.h"
#include "base/source_file.h"
#include "symbols/symbolizer.h"

enum {
	OP_COMMAND_LINE_MAX = 128,
};

/* Whose command line to read. */
struct op_invoker {
	uint32_t pid;
	uint64_t time;      /* at which that pid meant this process */
	const char *comm;   /* the name that it must still have; NULL for any */
	const char *cgroup; /* that it must still be in or below; "" for any */
};

struct op_command_reading {
	uint64_t time; /* by which it had been read; 0 if there is none */
	char text[OP_COMMAND_LINE_MAX];
};

struct op_invocation {
	struct op_ref ref;
	/* Its scripts were loaded after this, as far as is known. Set before any sample. */
	uint64_t program_since;
	/* These three belong to the run's thread. */
	uint64_t refreshed_at;
	uint64_t due;
	uint32_t reads;
	pthread_mutex_t lock;
	/* The latest may turn out to be from after the end. */
	struct op_command_reading first;
	struct op_command_reading latest;
	uint64_t ended_at;
	struct op_process_user user;
	/* Of the path of the program that ran as `user`; 0 before any was seen. */
	uint64_t exe_hash;
};

/* These two return NULL when out of memory. A copy is due at once. */
struct op_invocation *op_invocation_new(void);
struct op_invocation *op_invocation_copy(struct op_invocation *invocation);
/* Has it read in the background. To be called for a sample whose time is past `due`. */
void op_invocation_refresh(struct op_invocation *invocation, struct op_symbolizer *symbolizer,
                           const struct op_invoker *owner);
/* Has it read at an exec, since a short process is gone before its samples are drained. */
void op_invocation_read_early(struct op_invocation *invocation, struct op_symbolizer *symbolizer,
                              const struct op_invoker *owner);
/* Takes it from an OP_SIDEBAND_ARGUMENTS instead, whose program has the path `exe`. */
void op_invocation_set(struct op_invocation *invocation, const struct op_sideband *arguments,
                       const char *exe);
/* A process that takes a new name often rewrites its line too. These three take NULL. */
void op_invocation_see_rename(struct op_invocation *invocation);
/* From `time` on, its pid stands for another program or process. */
void op_invocation_end(struct op_invocation *invocation, uint64_t time);
/* Puts the reference, and clears the variable. */
void op_invocation_drop(struct op_invocation **invocation);
/* Whom the process was seen to run the program at `exe` as. Takes NULL. */
struct op_process_user op_invocation_user(struct op_invocation *invocation, const char *exe);
/* Returns `program_since` as a time since 1970, or 0. Takes NULL. */
uint64_t op_invocation_started(const struct op_invocation *invocation);
/* Copies the words, with blanks between them and not escaped. Empty if none are known. */
void op_invocation_command_line(struct op_invocation *invocation, char text[OP_COMMAND_LINE_MAX]);

/* Reads one now, and waits a moment for it. Leaves `text` alone if it cannot. */
void op_command_line_fetch(struct op_symbolizer *symbolizer, const struct op_invoker *owner,
                           char *text, size_t size);
