/* Adds the text of its source files to a profile. Whoever asks for the report reads them. */
#pragma once

#include "base/text.h"
#include "profile/symbolized.h"

enum {
	OP_SOURCE_MAX_FILES = 256,
	OP_SOURCE_MAX_FILE_BYTES = 4 << 20,
	OP_SOURCE_MAX_BYTES = 32 << 20, /* of all files together */
};

struct op_source_file {
	const char *path; /* from the profiled program, and so not to be trusted */
	struct op_text text;
	uint64_t modified_ns;
	const char *problem; /* a constant such as "is missing"; NULL if it was read */
};

struct op_source_reader {
	/* Fills in the rest of each file, in order. Returns false when out of memory. */
	bool (*read)(struct op_source_reader *reader, struct op_source_file *files, size_t count);
};

/*
 * Adds the heaviest files that the profile's functions name. Text that `saved` holds is preferred
 * to what `reader` finds; either may be NULL. Returns false when out of memory.
 */
bool op_add_source_files(struct op_symbolized_profile *profile,
                         const struct op_symbolized_profile *saved,
                         struct op_source_reader *reader);
