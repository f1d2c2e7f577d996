/* What /proc says of a process. Reading it can wait for the process, so it is done by jobs. */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"
#include "base/sample.h"
#include "base/text.h"
#include "base/vector.h"

struct op_proc_status {
	/* From the stat file. */
	char comm[OP_COMM_MAX];
	uint64_t start_ticks;
	uint32_t parent;
	uint32_t threads;
	bool running; /* or ready to */
	bool dead;
	bool leader;
	bool kernel_thread;
	/* From the status file, which costs more. */
	uint32_t pid;
	uint32_t inner_pid;
	uint32_t inner_tid;
	uint32_t uid; /* the one that owns its files */
};

struct op_proc_thread {
	uint32_t tid;
	uint32_t inner_tid;
	char comm[OP_COMM_MAX];
	bool dead;
};

struct op_proc_map {
	struct op_mmap map;
	const char *path; /* as an MMAP record would have it */
	bool is_exe;
};

enum op_proc_contents {
	OP_PROC_THREADS = 1 << 0,
	OP_PROC_IDS = 1 << 1, /* the status file, also of each thread */
	OP_PROC_CODE = 1 << 2,
	OP_PROC_DATA = 1 << 3,
};

struct op_proc {
	uint32_t tid;
	struct op_proc_status status;
	uint64_t started;  /* on the samples' clock, and up to a tick too early */
	uint32_t live_tid; /* the leader, unless it has exited before the others */
	OP_VECTOR(struct op_proc_thread) threads;
	OP_VECTOR(struct op_proc_map) maps; /* the lowest first */
	bool maps_denied;
	struct op_arena strings;
};

/* Reads the stat file and the `contents` of a task into an empty `proc`. Returns 0 or -errno. */
int op_proc_read(struct op_proc *proc, uint32_t tid, uint32_t contents);
void op_proc_free(struct op_proc *proc);

/* Returns the inode of this process's pid namespace, 0 if that is the first one, or -errno. */
int64_t op_own_pid_namespace(void);

/* One line of a maps file; its path is appended. False if it is malformed. */
bool op_proc_parse_map(struct op_cursor line, struct op_mmap *map, struct op_text *path);
/* Each of these two fills its own fields. */
bool op_proc_parse_stat(struct op_cursor text, struct op_proc_status *status);
bool op_proc_parse_status(struct op_cursor text, struct op_proc_status *status);
