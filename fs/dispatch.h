/*
 * Every request passes here before libfuse sees it, so no operation can miss the access check or
 * the quota. A request that is over its sender's share of the CPU is copied and served later.
 */
#pragma once

#include "fs/request.h"

void op_dispatch(struct op_fs *fs, struct fuse_session *session, const struct fuse_buf *message);

/* Returns when the next deferred request is due, or UINT64_MAX. */
uint64_t op_dispatch_due_at(const struct op_fs *fs);
/* Serves one, if one is due. */
void op_dispatch_deferred(struct op_fs *fs, struct fuse_session *session);
/* Frees the rest. The kernel fails them when the device is closed. */
void op_dispatch_free(struct op_fs *fs);
