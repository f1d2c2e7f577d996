/* Finds the process that a written pid means. All of this reads /proc, and so may wait. */
#pragma once

#include "base/vector.h"
#include "profiler/settings/types.h"

/* The pids that one writer can mean. Start from { 0 }. */
struct op_pid_view {
	OP_VECTOR(struct op_pid_alias {
		uint32_t pid;
		uint32_t written;
		bool is_writers; /* the writer's pid namespace numbers it so; otherwise its own does
		                  */
	})
	aliases;
	bool translates; /* if not, pids are those of the daemon's namespace */
};

/* For a confined instance: the processes of its cgroup, by the pids that they see. */
int op_pid_view_open(struct op_pid_view *view, const struct op_write *write, struct op_error *err);
void op_pid_view_close(struct op_pid_view *view);
int op_pid_find(const struct op_pid_view *view, uint32_t written, struct op_pid *found,
                struct op_error *err);

/* Finds the process of the thread that writes. */
int op_pid_of_writer(const struct op_pid_view *view, const struct op_write *write,
                     struct op_pid *found, struct op_error *err);

/* Whether it still runs, and is the same process. */
bool op_pid_lives(const struct op_pid *pid);
/* Whether it is in the cgroup `top`, or one below it. */
bool op_pid_is_within(uint32_t pid, const char *top);
