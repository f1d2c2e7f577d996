/* Reads a saved profile: a pprof file, ours or another program's. None of it is trusted. */
#pragma once

#include "base/cursor.h"
#include "profile/symbolized.h"

/*
 * `profile` starts from zeroes, and is to be freed either way. `sample_type` chooses among another
 * program's values; NULL takes the one that `go tool pprof` would.
 */
int op_pprof_read(struct op_symbolized_profile *profile, struct op_cursor bytes,
                  const char *sample_type, struct op_error *err);
/* The same from a file or a pipe. An error begins with the path. */
int op_pprof_load(struct op_symbolized_profile *profile, const char *path, const char *sample_type,
                  struct op_error *err);
/* Whether it is a regular file that begins as a pprof file does. */
bool op_is_pprof_file(const char *path);
