/* The stacks of a recording that carries its own names. They need no mappings. */
#pragma once

#include "base/saved_names.h"
#include "base/table.h"
#include "symbols/symbolizer.h"

/* Start from zeroes, and set the first two. */
struct op_saved_stacks {
	struct op_symbolizer *symbolizer;
	const struct op_saved_names *names; /* borrowed */
	struct op_map images;               /* by id; each is made when it is first needed */
};

/*
 * Returns the stack of a sample that has an OP_SECTION_SAVED_STACK, with at most `depth` callers.
 * Returns false for any other sample.
 */
bool op_saved_stacks_trace(struct op_saved_stacks *saved, const struct op_sample *sample,
                           uint32_t depth, struct op_stack_trace *trace);
void op_saved_stacks_free(struct op_saved_stacks *saved);
