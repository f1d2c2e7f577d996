/* What those who look at threads need to know of a run's processes. */
#pragma once

#include "runtimes/remote.h"
#include "tasks/tasks.h"

/*
 * Returns false unless the process is known to have an interpreter. One in a program of another
 * name is found only once the program's symbols have been read.
 */
bool op_tasks_interpreter(struct op_tasks *tasks, uint32_t pid, struct op_remote_target *target);
bool op_tasks_has_jit(const struct op_tasks *tasks, uint32_t pid);
/* Returns the main executable, borrowed; or NULL. */
struct op_image *op_tasks_program(const struct op_tasks *tasks, uint32_t pid);
/* Walks the followed processes that are alive, from an `at` of 0. Returns 0 after the last. */
uint32_t op_tasks_next_pid(const struct op_tasks *tasks, size_t *at);
/* Walks a process's threads, also those that have just gone, from a `tid` of 0 to another. */
uint32_t op_tasks_next_tid(const struct op_tasks *tasks, uint32_t pid, uint32_t tid);
/* Frees all that is kept of a process, so that a later scan reads it afresh. */
void op_tasks_forget(struct op_tasks *tasks, uint32_t pid);
