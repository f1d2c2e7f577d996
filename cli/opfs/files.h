/* The files of a mount or an instance, by paths below the descriptor of its directory. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define OPFS_DEFAULT_MOUNT "/dev/oprofile"

/* Returns the directory's descriptor, or -errno if it is not a live mount or an instance of one. */
int opfs_open_dir(const char *path, struct op_error *err);

/* Replaces `text` with a whole file. The error of a refusal is as for opfs_set. */
int opfs_read(int dir, const char *path, struct op_text *text, struct op_error *err);
/* The same, without the last newline. */
int opfs_get(int dir, const char *path, struct op_text *value, struct op_error *err);
/* Returns 1 if the file holds this value, 0 if another, or -errno. */
int opfs_holds(int dir, const char *path, const char *value, struct op_error *err);

/* Writes one value. The error of a refusal is the line that `error` has for it. */
int opfs_set(int dir, const char *path, const char *value, struct op_error *err);

/*
 * Writes 1 to `enable`. A refusal is reported without the file and value, which the user never
 * gave.
 */
int opfs_start(int dir, struct op_error *err);

/* Stops an instance's run and removes it. `path` is instances/NAME. */
int opfs_remove_instance(int mount, const char *path, struct op_error *err);

/* Each makes the error for an errno from `path`. The second prefers the line in `error`. */
int opfs_fail_on(const char *path, int code, struct op_error *err);
int opfs_fail_refused(int dir, const char *path, int code, struct op_error *err);

/* A path that is known to be short, valid to the end of the enclosing block. */
#define OPFS_PATH(...) opfs_format_path((char[OPFS_PATH_MAX]){ 0 }, __VA_ARGS__)
enum {
	OPFS_PATH_MAX = 320,
};
const char *opfs_format_path(char *path, const char *format, ...) PRINTF_LIKE(2, 3);
