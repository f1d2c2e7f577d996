/* The lines of `error`: one for each file whose last value was refused. Start from { 0 }. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "base/vector.h"

struct op_refusals {
	OP_VECTOR(char *) lines;
};

/* Replaces the file's line. `value` may be NULL. */
void op_refusals_set(struct op_refusals *refusals, const char *path, const char *value,
                     const struct op_error *cause);
void op_refusals_clear(struct op_refusals *refusals, const char *path);
void op_refusals_show(const struct op_refusals *refusals, struct op_text *text);
void op_refusals_free(struct op_refusals *refusals);
