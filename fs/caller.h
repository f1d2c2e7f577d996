/* Which container a request comes from, as /proc tells it. To FUSE, root in one is just uid 0. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct op_caller {
	ino_t pid_ns; /* 0: unknown, which matches no container */
	ino_t user_ns;
	ino_t mount_ns;
	/* The kernel reuses a namespace's inode number at once; this tells its users apart. */
	uint64_t generation;
	bool is_admin; /* has CAP_SYS_ADMIN in its own user namespace */
};

/* Fills in all but `generation`. `thread` is 0 if it is outside the daemon's pid namespace. */
int op_caller_identify(pid_t thread, struct op_caller *caller, struct op_error *err);
int op_caller_identify_self(struct op_caller *self, struct op_error *err);
int op_caller_read_generation(pid_t thread, struct op_caller *caller, struct op_error *err);

static inline bool op_same_namespaces(const struct op_caller *a, const struct op_caller *b)
{
	return a->pid_ns && a->pid_ns == b->pid_ns && a->user_ns == b->user_ns &&
	       a->mount_ns == b->mount_ns;
}
