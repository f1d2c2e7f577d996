/* Why a FUSE mount failed. libfuse and fusermount3 report only that it did. */
#pragma once

#include "base/error.h"

/* Finds what this process lacks for mounting on `dir`, which may be NULL. Returns -EPERM. */
int op_fail_fuse_mount(const char *dir, struct op_error *err);
