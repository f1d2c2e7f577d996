/* A pprof file, unpacked and split into its messages, which stay encoded. */
#pragma once

#include "base/error.h"
#include "base/protobuf.h"
#include "base/vector.h"
#include "report/pprof/schema.h"

enum {
	OP_PPROF_MAX_BYTES = 512 << 20,  /* packed or not */
	OP_PPROF_MAX_MESSAGES = 1 << 23, /* of all kinds together */
};

struct op_pprof_messages {
	OP_VECTOR(struct op_cursor) list;
};

/* Start from { 0 }. Its cursors point into `plain`, or into the bytes that it was given. */
struct op_pprof_file {
	struct op_text plain;
	/* By field number. A comment is the bytes of one or more varints. */
	struct op_pprof_messages standard[PROFILE_LAST_STANDARD + 1];
	uint64_t numbers[PROFILE_LAST_STANDARD + 1];
	struct op_pprof_messages extensions[PROFILE_ACCESS - PROFILE_HEADING + 1];
};

int op_pprof_file_open(struct op_pprof_file *file, struct op_cursor bytes, struct op_error *err);
void op_pprof_file_free(struct op_pprof_file *file);

/* Whether a file's first bytes, gzipped or not, could be those of a profile.proto. */
bool op_pprof_begins(struct op_cursor bytes);
