/* FUSE's operations. Each finds its node and hands over to that kind of file. */
#pragma once

#include "fs/request.h"

extern const struct fuse_lowlevel_ops op_operations;

/* directory.c */
void op_lookup(fuse_req_t req, fuse_ino_t parent, const char *name);
void op_readdir(fuse_req_t req, fuse_ino_t inode, size_t size, off_t offset,
                struct fuse_file_info *info);
void op_readlink(fuse_req_t req, fuse_ino_t inode);
void op_mkdir(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode);
void op_rmdir(fuse_req_t req, fuse_ino_t parent, const char *name);

/* Whether the caller may learn of this node, in a directory that anyone may pass through. */
bool op_may_see(fuse_req_t req, const struct op_node *node);
