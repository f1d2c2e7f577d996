/* What has interrupted a thread's system call. Both return false if that cannot be told. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

bool op_thread_is_killed(pid_t thread);
/* By job control, a debugger or the freezer: it will go on, and will have run no handler. */
bool op_thread_is_only_stopped(pid_t thread);
