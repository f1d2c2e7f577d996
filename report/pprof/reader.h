/* What the two halves of the reader share: read.c has the tables, read_samples.c the samples. */
#pragma once

#include "report/pprof/file.h"

enum {
	OP_PPROF_MAX_TYPES = 64,
	OP_PPROF_NO_TYPE = OP_PPROF_MAX_TYPES,
};

struct op_pprof_reader {
	struct op_symbolized_profile *profile;
	struct op_pprof_file file;
	struct op_error *err;
	int result; /* of the first failure */
	bool is_ours;
	const char **strings;    /* by index; NULL until it is needed */
	struct op_map locations; /* from the file's ids to the profile's */
	uint32_t unknown_location;
	uint32_t main_mapping;
	/* Indexes among a sample's values. */
	size_t weight_type;
	size_t count_type; /* or OP_PPROF_NO_TYPE */
	uint64_t scale;    /* of the weights */
};

/* Returns the profile's copy of some bytes, up to any NUL; NULL when out of memory. */
const char *op_pprof_string(struct op_symbolized_profile *profile, struct op_cursor bytes);
/* The same as text that is safe to print, whether or not it has been escaped. */
const char *op_pprof_safe_string(struct op_symbolized_profile *profile, struct op_cursor bytes);

/* Records a failure, unless there has been one. Returns false. */
bool op_pprof_refuse(struct op_pprof_reader *reader, int code, const char *why);
/* Returns `succeeded`, and records a lack of memory if it is false. */
bool op_pprof_check_memory(struct op_pprof_reader *reader, bool succeeded);
/* Returns the string at an index, not escaped; "" after a failure. */
const char *op_pprof_string_at(struct op_pprof_reader *reader, uint64_t index);

void op_pprof_read_samples(struct op_pprof_reader *reader);
