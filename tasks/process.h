/* A run's processes and threads. Constructors return NULL past the cap or out of memory. */
#pragma once

#include "tasks/internal.h"

/* Adds a thread that is not yet known to be alive, and its process if `pid` is new. */
struct op_thread *op_thread_new(struct op_tasks *tasks, uint32_t pid, uint32_t tid, uint64_t time);
/* Returns NULL if the tid is unknown, or is known in another process. */
struct op_thread *op_thread_find(const struct op_tasks *tasks, uint32_t pid, uint32_t tid);
/* Finds or adds a thread, and counts it as alive. */
struct op_thread *op_thread_living(struct op_tasks *tasks, uint32_t pid, uint32_t tid);
void op_thread_rename(struct op_tasks *tasks, struct op_thread *thread, const char *comm);
/* The thread is kept for a while after `time`, as samples come even after an exit. */
void op_thread_end(struct op_tasks *tasks, struct op_thread *thread, uint64_t time);
/* Frees the thread, and its process if it was the last. */
void op_thread_forget(struct op_tasks *tasks, struct op_thread *thread);
void op_process_forget(struct op_tasks *tasks, struct op_process *process);
void op_process_changed(struct op_tasks *tasks, struct op_process *process);
/* As op_address_space_map; the process remembers if the budget refused any of it. */
void op_process_map(struct op_tasks *tasks, struct op_process *process, struct op_vma vma);
/* Gives it one, unless it has one or there is no room. Takes `*early`, if that is there. */
void op_process_add_invocation(struct op_tasks *tasks, struct op_process *process,
                               struct op_invocation **early);
void op_process_drop_invocation(struct op_tasks *tasks, struct op_process *process);
/* What is read by its pid from `time` on is another program's. */
void op_process_end_program(struct op_process *process, uint64_t time);
/* Forgets all that an exec ends. */
void op_process_clear(struct op_tasks *tasks, struct op_process *process);

/* Returns the process with this pid, or NULL if it is unknown or untracked. */
struct op_process *op_process_followed(const struct op_tasks *tasks, uint32_t pid);

static inline bool op_process_is_stale(const struct op_tasks *tasks,
                                       const struct op_process *process)
{
	return process->known_at <= MAX(tasks->lost_at, process->left_at);
}
