/*
 * Who may use an instance that is not confined. It sees the whole machine, and modes cannot keep
 * uid 0 of a container out of it. Yet `docker run -v` makes one whenever its source is missing.
 */
#pragma once

#include "fs/tree.h"

/* Records the container that `thread`, which is making the instance, runs in. */
void op_access_set_maker(struct op_instance_dir *instance_dir, pid_t thread);

/*
 * Returns 0 if the caller may send requests about this node, or -errno with the cause in the top's
 * `error`. `stat_only` is for a request that only asks for the node's attributes.
 */
int op_access_check(const struct op_node *node, pid_t thread, uid_t uid, bool stat_only);
/* Removes that line from `error`. */
void op_access_forget(struct op_fs *fs, const struct op_instance_dir *instance_dir);
