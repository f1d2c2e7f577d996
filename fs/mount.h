/* Mounting and unmounting. */
#pragma once

#include "fs/request.h"

/* Makes `dir` if need be, and clears a dead mount of ours from it. */
int op_mount(struct op_fs *fs, const char *dir, struct fuse_session **session,
             struct op_error *err);
void op_unmount(struct fuse_session *session, const char *dir);
