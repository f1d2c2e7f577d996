/* A source file that a profile names, and whoever reads such files. */
#pragma once

#include "base/text.h"

enum {
	OP_SOURCE_MAX_FILES = 256,
	OP_SOURCE_MAX_FILE_BYTES = 16 << 20,
	OP_SOURCE_MAX_BYTES = 32 << 20, /* of all files together */
};

/* The user that a process ran as. A uid says what they could read only below that root. */
struct op_process_user {
	uint64_t root_device;
	uint64_t root_inode; /* 0 if the user is not known */
	uint32_t uid;
};

struct op_source_file {
	const char *path; /* from the profiled program, and so not to be trusted */
	struct op_process_user named_by;
	bool is_trusted; /* the reader has said that it does not matter who named it */
	struct op_text text;
	uint64_t modified_ns;
	uint64_t changed_ns; /* ctime */
	const char *problem; /* a constant such as "is missing"; NULL if it was read */
};

struct op_source_reader {
	/* Fills in the rest of each file. Returns false when out of memory. */
	bool (*read)(struct op_source_reader *reader, struct op_source_file *files, size_t count);
};
