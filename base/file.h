/* Whole small files, such as those of /proc and /sys. All return 0 or -errno. */
#pragma once

#include "base/text.h"

/* Appends everything that can be read from `fd`; returns -EFBIG past `max` bytes. */
int op_read_all(int fd, size_t max, struct op_text *into);
/* The same for `path` below `dir`, which may be AT_FDCWD. */
int op_read_file(int dir, const char *path, size_t max, struct op_text *into);
/* A file of one short line, without its newline; -EFBIG if it does not fit. */
int op_read_line(int dir, const char *path, char *line, size_t size);
/* A file that holds one decimal number. */
int op_read_number(int dir, const char *path, int64_t *value);
/* Returns how many first bytes were read. Only of a regular file: a pipe would lose them. */
size_t op_peek_file(const char *path, void *start, size_t size);
int op_write_all(int fd, const void *bytes, size_t size);

/* The path of one of our own programs: in the build tree that we run from, or else installed. */
int op_find_program(const char *build_folder, const char *name, struct op_text *path);
