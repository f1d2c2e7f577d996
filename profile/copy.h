/* Copies samples from one symbolized profile to another, with only what they refer to. */
#pragma once

#include "profile/symbolized.h"

/*
 * Starts an empty profile as a copy of all but the samples, accesses, sources and companions of
 * another. Returns false when out of memory.
 */
bool op_symbolized_copy_heading(struct op_symbolized_profile *into,
                                const struct op_symbolized_profile *from);

/* Returns whether to copy a sample. It may change the sample's slice and thread id. */
typedef bool op_sample_filter(void *context, struct op_symbolized_sample *sample);

/* Adds samples, and all accesses. `filter` may be NULL. Returns false when out of memory. */
bool op_symbolized_copy_samples(struct op_symbolized_profile *into,
                                const struct op_symbolized_profile *from, op_sample_filter *filter,
                                void *context);
