/* Turns a saved perf stream into perf's file format, which more of its tools read. */
#pragma once

/*
 * `fd` is at the end of all that was written to it. The records stay where they are, and the header
 * is replaced last, so a run that is killed leaves a stream that can be read. A pipe keeps the
 * stream. `command` may be NULL. Returns 0 or -errno.
 */
int opfs_perf_file_finish(int fd, char *const *command);
