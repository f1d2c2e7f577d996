/* Writing results to disk without harming what was there. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Fails early if opfs_write_file would, so that no run is wasted. Changes nothing. */
int opfs_check_writable(const char *path, struct op_error *err);

/*
 * A regular file is replaced in one step, so a reader or a full disk never meets half of it. It
 * keeps its mode, ACL and owner. A link is followed, and a pipe or a device simply written to.
 */
int opfs_write_file(const char *path, const struct op_text *content, struct op_error *err);

/* Opens an empty file for writing, with mode 0600 even if it existed. Returns it, or -errno. */
int opfs_open_private(const char *path, struct op_error *err);
