/*
 * One run's tasks and their mappings, as of the last side-band record applied. It belongs to the
 * run's thread, and waits only before the first sample.
 */
#pragma once

#include "runtimes/jit/readers.h"
#include "runtimes/mode.h"
#include "runtimes/notes.h"
#include "symbols/invocation.h"
#include "symbols/symbolizer.h"

struct op_saved_names;
struct op_tasks;
struct op_walkers;

struct op_tasks_options {
	int wake_fd;        /* an eventfd, signalled when a call that got -EAGAIN may succeed */
	uint32_t depth;     /* callers to keep */
	uint64_t regs_mask; /* of samples' user registers; 0 if they have none */
	struct op_capture_limits limits;
	const struct op_saved_names *saved_names; /* of a recording; borrowed */
	uint64_t recording_began;                 /* on its own clock */
	uint64_t recording_saved;                 /* on the wall clock */
	size_t max_bytes;        /* for tasks and mappings; past it, new ones are unknown */
	uint64_t children_since; /* with `follow`: a child started before this is not followed */
	enum op_runtime_frames runtime_frames;
	bool use_chain; /* trust the kernel's walk of user frame pointers where tables give out */
	bool skip_spinlocks;
	bool replay;    /* not this machine: nothing comes from /proc */
	bool follow;    /* only scanned processes and their later children exist */
	bool inner_ids; /* find out inner_pid and inner_tid */
	bool data_maps; /* keep mappings that hold no code too, for op_tasks_locate_data */
};

struct op_task {
	/* Differs between tasks, and whenever a field below changes. Never 0. */
	uint64_t version;
	uint32_t inner_pid; /* in the task's own pid namespace; 0 if unknown */
	uint32_t inner_tid;
	struct op_image *exe;             /* the main executable, or NULL */
	struct op_invocation *invocation; /* or NULL; the caller has it read */
	char comm[OP_COMM_MAX];           /* "[unknown]" if it is */
	char process_comm[OP_COMM_MAX];
};

int op_tasks_new(struct op_tasks **result, struct op_symbolizer *symbolizer,
                 const struct op_tasks_options *options, struct op_error *err);
void op_tasks_free(struct op_tasks *tasks);

/* Has interpreters' frames captured with samples from now on. Takes NULL. */
void op_tasks_use_walkers(struct op_tasks *tasks, struct op_walkers *walkers);

/*
 * Reads processes that are older than the run from /proc: these, or all if `pids` is NULL. Called
 * after side-band records are enabled and before the first sample is taken. One that has gone
 * or does not answer is skipped.
 */
int op_tasks_scan_proc(struct op_tasks *tasks, const uint32_t *pids, size_t count,
                       struct op_error *err);
/* Follows it. Waits a moment, until the interpreters that it found have their walkers. */
void op_tasks_await_walkers(struct op_tasks *tasks);

/* Returns when a growing perf map wants samples resolved again, or UINT64_MAX. */
uint64_t op_tasks_perf_maps_due(const struct op_tasks *tasks, uint64_t now);

/* Takes a record as soon as it is read, out of order, to pin files while their process lives. */
void op_tasks_open_early(struct op_tasks *tasks, const struct op_sideband *sideband);
/* Follows it for an exec. Returns the invocation that the process will have, borrowed; or NULL. */
struct op_invocation *op_tasks_expect_invocation(struct op_tasks *tasks,
                                                 const struct op_sideband *exec);
/* Applies the same record, in time order. */
void op_tasks_apply(struct op_tasks *tasks, const struct op_sideband *sideband);
/* Leaves those that samples have had as they are, and goes on with copies that are read afresh. */
void op_tasks_renew_invocations(struct op_tasks *tasks);
/* Called now and then with the time up to which all is applied, to forget tasks that have gone. */
void op_tasks_expire(struct op_tasks *tasks, uint64_t horizon);
/* Whether a process's samples would be taken. */
bool op_tasks_follows(const struct op_tasks *tasks, uint32_t pid);
/* Threads that have not exited. */
size_t op_tasks_alive(const struct op_tasks *tasks);
/* With `follow`: children that there was no memory for, whose samples count as untracked. */
uint64_t op_tasks_unfollowed(const struct op_tasks *tasks);
/* Whether a task or a mapping has been left out because of `max_bytes`. */
bool op_tasks_over_budget(const struct op_tasks *tasks);
const struct op_runtime_notes *op_tasks_runtime_notes(const struct op_tasks *tasks);

/*
 * Finds a sample's task, valid until the next call that takes `tasks`, and its stack. With a depth,
 * a stack that does not reach its root ends in an OP_FRAME_CUT. Returns -ESRCH for a task that is
 * not followed, and -EAGAIN, if `may_wait`, when an index or a process's mappings are on their way.
 * Otherwise it does what it can with what there is. A `pc` of 0 asks for the task alone.
 */
int op_tasks_resolve(struct op_tasks *tasks, const struct op_sample *sample, bool may_wait,
                     const struct op_task **task, struct op_stack_trace *trace);

/*
 * A sample of JIT code also gets -EAGAIN until its reader has answered, of which `wake_fd` does not
 * tell: the caller drives the readers' rounds.
 */
struct op_jit_readers *op_tasks_jit_readers(struct op_tasks *tasks);
/* Adds the questions of a sample that is not due yet to the next round. Overwrites `scratch`. */
void op_tasks_look_ahead(struct op_tasks *tasks, const struct op_sample *sample,
                         struct op_stack_trace *scratch);

/* A sample's data address, as an OP_FRAME_DATA or OP_FRAME_UNKNOWN. Leaves the task valid. */
struct op_frame op_tasks_locate_data(struct op_tasks *tasks, const struct op_sample *sample);

/* The path of a sample's cgroup, such as /system.slice, or NULL. Leaves the task valid. */
const char *op_tasks_cgroup(struct op_tasks *tasks, const struct op_sample *sample);
