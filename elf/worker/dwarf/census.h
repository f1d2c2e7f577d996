/*
 * Names for inlined functions. They have no symbols, so only a pass over all of a file's functions
 * tells which share a name. That is the census. It is taken once, and the daemon keeps it.
 */
#pragma once

#include "elf/worker/dwarf/function.h"

struct op_census {
	const uint64_t *items; /* sorted; only for names that are shared */
	size_t count;
	bool is_known; /* if not, every name is taken to be shared */
};

/* The units are open, and skeletons have their split units. The result lives in the pool. */
struct op_census op_census_take(struct op_dwarf *dwarf, const struct op_input *input);

/*
 * Appends the name, with what tells it from its namesakes. `file` is where its code lies, or NULL,
 * for DWARF that does not say where functions are declared.
 */
void op_inlined_name(const struct op_census *census, const struct op_function *function,
                     const char *file, struct op_text *text);
