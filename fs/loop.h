/* The request loop: one thread, which never waits for anything but work. */
#pragma once

#include "fs/request.h"

/* Start from the first three fields. */
struct op_loop {
	struct op_fs *fs;
	struct fuse_session *session;
	int signals; /* a signalfd for those that end the daemon */
	struct fuse_buf buffer;
	bool unmounted;
};

/* Serves until the kernel's FUSE_INIT has been answered. */
int op_loop_await_init(struct op_loop *loop, struct op_error *err);
/* Serves until the last mount has gone, or a signal has come and readers have seen end of file. */
int op_loop_serve(struct op_loop *loop, struct op_error *err);
void op_loop_free(struct op_loop *loop);
