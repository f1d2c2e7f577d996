/*
 * What group counts, branch stacks and tracepoint fields add to the recording of a sample. Used by
 * the run's thread only.
 */
#pragma once

#include "profiler/run/plan.h"
#include "profiler/run/results.h"

#define OP_EXTRA_SECTIONS                                                                          \
	(OP_SECTION_BIT(OP_SECTION_COUNTS) | OP_SECTION_BIT(OP_SECTION_BRANCHES) |                 \
	 OP_SECTION_BIT(OP_SECTION_FIELDS))

struct op_extras;

/*
 * The bytes that these sections usually add to the largest of a plan's samples; 0 if it has none.
 */
size_t op_extras_bytes(const struct op_plan *plan);

/* Returns NULL when out of memory. */
struct op_extras *op_extras_new(const struct op_plan *plan, struct op_results *results,
                                struct op_tasks *tasks);
/* These two take NULL. The second is called when the results have a new stack store. */
void op_extras_free(struct op_extras *extras);
void op_extras_forget(struct op_extras *extras);

/* Returns the sample without these sections, valid until the next call. */
const struct op_sample *op_extras_strip(struct op_extras *extras, const struct op_sample *sample);

/*
 * Completes a resolved sample: its fields become labels of its task, and its branches get their
 * frames and mappings, in place. Returns -EAGAIN as op_tasks_resolve does.
 */
int op_extras_resolve(struct op_extras *extras, const struct op_sample *sample, bool may_wait,
                      struct op_buffered_sample *buffered);

/* Adds counts and branches to the profile that has just got their sample. Needs the lock. */
void op_extras_commit(struct op_results *results, const struct op_buffered_sample *buffered,
                      const struct op_sections *sections, uint64_t time_in_run);
