/* The files that take every sample as the run goes: a .tsv, a .data, or both. */
#pragma once

#include "base/error.h"
#include "base/stream_pair.h"

/* Start with `paths` set, and each descriptor -1. */
struct opfs_sample_files {
	const char *const *paths; /* by enum op_paired_stream; NULL where there is none */
	int fds[OP_PAIRED_STREAMS];
	/*
	 * With both: the piece that `buffer` is in the midst of, and how much of its header came.
	 */
	struct op_piece_header piece;
	size_t header_bytes;
};

/* The buffer_format that they need; NULL if there are no files. */
const char *opfs_sample_files_format(const struct opfs_sample_files *files);
int opfs_sample_files_open(struct opfs_sample_files *files, struct op_error *err);
/* Takes the next bytes of `buffer`. */
int opfs_sample_files_write(struct opfs_sample_files *files, const char *bytes, size_t size,
                            struct op_error *err);
/* Called at the end of `buffer`. `command` is what was profiled, or NULL. */
int opfs_sample_files_finish(struct opfs_sample_files *files, char *const *command,
                             struct op_error *err);
void opfs_sample_files_close(struct opfs_sample_files *files);
