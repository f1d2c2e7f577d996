/* Gives each function of a file a name of its own, and each body all of its names. */
#pragma once

#include "base/text.h"

/* A symbol, a stub or an unwind entry that may name a range. */
struct op_candidate {
	uint64_t offset;
	const char *name;   /* NULL for an unwind entry */
	const char *source; /* these two as in struct op_symbol */
	uint32_t source_number;
	uint32_t size;         /* of a label: as far as it may reach */
	uint32_t shown_offset; /* with_offset: that of the function which it is part of */
	uint8_t binding;
	bool label : 1; /* it has no size of its own */
	bool untyped : 1;
	bool is_code : 1; /* its type says so */
	bool superseded : 1;
	bool stub : 1;
	bool ifunc : 1;
	/* Set by op_tell_apart: of the name's op_name_hashes, and what it has found it to need. */
	bool is_exact : 1;
	bool is_structor : 1;
	bool with_parameters : 1;
	bool with_source : 1;
	bool with_offset : 1;
	uint64_t signature;
};

/* In the order of their offsets, names lie all over their table. */
static inline void op_candidates_prefetch(const struct op_candidate *at,
                                          const struct op_candidate *end)
{
	enum {
		AHEAD = 16
	};

	if (end - at > AHEAD && at[AHEAD].name) {
		__builtin_prefetch(at[AHEAD].name);
		__builtin_prefetch(at[AHEAD].name + 64);
	}
}

/* Returns false when out of memory. */
bool op_tell_apart(struct op_candidate *candidates, size_t count);

/* Of two names for one address, whether `a` is more likely the one that a programmer wrote. */
bool op_is_better_name(const struct op_candidate *a, const struct op_candidate *b);

/* After op_tell_apart: appends the name of the candidates at one offset. `best` has a name. */
void op_add_names(struct op_text *strings, const struct op_candidate *best,
                  const struct op_candidate *aliases, size_t count);
