/* The lines of `error`: one for each file whose last value was refused. Start from { 0 }. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "base/vector.h"

struct op_error_log {
	OP_VECTOR(char *) lines;
};

/* Replaces the file's line. `value` may be NULL. */
void op_error_log_set(struct op_error_log *error_log, const char *path, const char *value,
                      const struct op_error *cause);
void op_error_log_clear(struct op_error_log *error_log, const char *path);
void op_error_log_format(const struct op_error_log *error_log, struct op_text *text);
void op_error_log_free(struct op_error_log *error_log);
