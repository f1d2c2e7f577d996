/* Narrows a profile to the samples that pass each KEY=VALUE of a path. */
#pragma once

#include "base/text.h"
#include "profile/symbolize.h"

enum {
	OP_NARROWING_MAX_TERMS = 16,
	OP_NARROWING_MAX_BYTES = 2048,
};

/* What `detail=` asks a saved profile or a page to hold. */
enum op_saved_detail {
	OP_SAVED_BRIEF, /* no lines, time, thread ids or command lines */
	OP_SAVED_FULL,
	OP_SAVED_SOURCE, /* source text too */
};

struct op_narrowing_term {
	const struct op_narrowing_key *key;
	const char *name;  /* of the key, or field.NAME */
	const char *value; /* as it was typed */
	uint64_t from_ns;
	uint64_t to_ns;
};

/* Its terms point into itself, so it must not be copied. */
struct op_narrowing {
	struct op_narrowing_term terms[OP_NARROWING_MAX_TERMS];
	uint32_t count;
	enum op_saved_detail saved_detail;
	/* What the profile must have been made with. */
	enum op_symbolized_detail detail;
	bool by_thread_and_time;
	char text[OP_NARROWING_MAX_BYTES];
};

/* `path` is "thread=a/time=1-2", or NULL. Returns -ENOENT for a key that does not exist. */
int op_narrowing_parse(struct op_narrowing *narrowing, const char *path, struct op_error *err);

/* Returns false when out of memory; `result` starts from zeroes, and is to be freed either way. */
bool op_narrow(struct op_symbolized_profile *result, const struct op_symbolized_profile *whole,
               const struct op_narrowing *narrowing);
