/*
 * Reads source files, whose paths come from a profiled program, with the calling thread's rights.
 */
#pragma once

#include <sys/stat.h>

#include "base/source_file.h"

/*
 * Fills in each file. Absolute paths are resolved within `root`, and others below `cwd`; both are
 * O_PATH descriptors. At most `max_bytes` are read in all. May block. False when out of memory.
 */
bool op_source_files_read(int root, int cwd, size_t max_bytes, struct op_source_file *files,
                          size_t count);
/* Only opens one, whoever named it. Returns a descriptor or -errno. */
int op_source_file_open(int root, int cwd, const char *path, struct stat *status);
