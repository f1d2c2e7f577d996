/* The mount option config=: saved settings that bring instances back. */
#pragma once

#include "fs/fs.h"

/* Applies every line, or fails at the first that is refused. Call it before the loop starts. */
int op_config_apply(struct op_fs *fs, const char *path, struct op_error *err);
