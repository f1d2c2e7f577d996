/* Lists a process's threads. */
#pragma once

#include <dirent.h>

#include "base/vector.h"

/* Start from { 0 }. */
struct op_thread_list {
	OP_VECTOR(uint32_t) tids;
};

#define AUTO_THREAD_LIST CLEANUP(op_thread_list_free)

/* `folder` is its /proc/PID/task. Returns 0, also if it has gone, or -errno. */
int op_thread_list_read(struct op_thread_list *list, DIR *folder);
void op_thread_list_free(struct op_thread_list *list);
