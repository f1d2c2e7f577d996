/* Compares names with what a user typed: a name as reports print it, or a pattern of * and ?. */
#pragma once

#include "base/text.h"

enum op_name_match_mode {
	OP_MATCH_EXACT,
	OP_MATCH_PATTERN,
	OP_MATCH_NEAREST, /* nothing matches, but `nearest` keeps the most similar name */
};

/* Start from { 0 }. */
struct op_name_match {
	enum op_name_match_mode mode;
	uint64_t number; /* if the value is a decimal number; else 0 */
	struct op_text name;
	struct op_text pattern; /* for fnmatch; empty if the value has no wildcard */
	struct op_text nearest;
	double similarity; /* of `nearest` */
};

/* Returns false when out of memory. */
bool op_name_match_init(struct op_name_match *match, const char *value);
bool op_name_match_offer(struct op_name_match *match, const char *name);
void op_name_match_free(struct op_name_match *match);

/* Appends a name with the escapes of op_format_name undone. */
void op_unescape_name(struct op_text *text, const char *escaped);
/* Appends what a user typed, which may have escapes already, as safe text. */
void op_format_typed(struct op_text *text, const char *value);
