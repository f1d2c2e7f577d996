/* Reads the names that our own perf stream carries; base/saved_names.h has their format. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/saved_names.h"

/* Takes the body of a record of OP_SAVED_RECORD_TYPE. One that is not ours is passed over. */
int op_saved_names_take(struct op_saved_names *names, struct op_cursor body, struct op_error *err);
void op_saved_names_free(struct op_saved_names *names);

/*
 * If the sample's record ends in a trailer, gives the sample that stack in place of its call chain.
 * The section goes into `buffer` unless the sample has others.
 */
void op_saved_names_apply(const struct op_saved_names *names, struct op_cursor record,
                          struct op_sample *sample, struct op_section_buffer *buffer);
