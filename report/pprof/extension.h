/*
 * Writes and reads the messages of our own in a saved profile: its heading, sources and accesses.
 */
#pragma once

#include "base/cursor.h"
#include "base/text.h"
#include "profile/symbolized.h"

/* Appends all three kinds, as fields of the profile. */
void op_pprof_write_extensions(struct op_text *out, const struct op_symbolized_profile *profile);

/* Reads one of them. The heading must come first. Returns 0, -EBADMSG, -E2BIG or -ENOMEM. */
int op_pprof_read_extension(struct op_symbolized_profile *profile, uint32_t number,
                            struct op_cursor message);
