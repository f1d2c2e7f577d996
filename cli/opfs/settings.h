/* All the settings of one instance. */
#pragma once

#include "base/settings_file.h"
#include "base/text.h"

/* Appends them as sorted `path=value` lines. */
int opfs_settings_format(int dir, struct op_text *text, struct op_error *err);

/* The same, parsed. */
int opfs_settings_take(int dir, struct op_settings_file *settings, struct op_error *err);

/* Writes back what was taken, and says so of any that is refused. */
void opfs_settings_restore(int dir, const struct op_settings_file *before);

/* Writes every one of `wanted`, or else puts back what was there. Sorts it, with `enable` last. */
int opfs_settings_apply(int dir, struct op_settings_file *wanted, struct op_error *err);
