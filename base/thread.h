/* Threads, and the descriptors that wake them. */
#pragma once

#include "base/error.h"

/* Starts a joinable thread with every signal blocked. */
int op_thread_start(pthread_t *thread, void *(*run)(void *), void *argument, struct op_error *err);
/*
 * Names the calling thread, in at most 15 characters. To name another would take a file in /proc.
 */
void op_thread_name(const char *name);

/* Waits until a deadline on op_now()'s clock. False if the time ran out. */
bool op_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, uint64_t deadline);

/* Returns an eventfd, which polls readable from a signal until it is cleared; or -errno. */
int op_eventfd_new(struct op_error *err);
void op_eventfd_signal(int wake_fd);
void op_eventfd_clear(int wake_fd);
