/* The daemon's configuration file, as far as it lists instances. */
#pragma once

#include "base/error.h"

#define OPFS_DEFAULT_CONFIG "/etc/oprofilefs.conf"

/*
 * Replaces the lines under limits/NAME/ by `lines`, and leaves all else as it is. With `lines`
 * NULL, those under instances/NAME/ go too. Refuses a file that the daemon could not read.
 */
int opfs_config_record(const char *path, const char *name, const char *lines, struct op_error *err);
