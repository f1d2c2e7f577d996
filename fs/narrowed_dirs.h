/*
 * The directories profile/KEY=VALUE/. An inode number has no room for their names, so it holds a
 * serial that is never used again, and each instance remembers the names that were used last.
 */
#pragma once

#include "fs/tree.h"

enum {
	OP_NARROWED_DIRS_MAX = 256, /* in one instance */
	OP_NARROWING_SERIAL_BITS = 37,
};

extern const struct op_dynamic_dir op_dynamic_dir_narrowed;

/* Returns the instance of a serial, and counts that as a use; NULL if it has been forgotten. */
struct op_instance_dir *op_narrowed_dir_use(struct op_fs *fs, uint64_t serial);
/* Returns "thread=a/time=1-2", or NULL if the node is in no such directory. */
const char *op_narrowed_dir_path(const struct op_node *node);
void op_narrowed_dirs_forget(struct op_fs *fs, struct op_instance_dir *instance_dir);
