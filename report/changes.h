/* How each function has changed from a profile's base to the profile, in absolute weight. */
#pragma once

#include "base/text.h"
#include "report/matching.h"

struct op_change {
	const char *name;
	const char *image;
	uint64_t self[OP_SIDES];
	uint64_t total[OP_SIDES];
	double variance; /* of the change in `self`, from sampling alone */
	size_t last_sample;
};

/* Start from { 0 }. It borrows the strings of both profiles. */
struct op_changes {
	struct op_change *list; /* by row id, less one */
	size_t count;
	struct op_change all;
	bool knows_noise; /* otherwise each variance is 0 */
	struct op_matching matching;
};

#define AUTO_CHANGES CLEANUP(op_changes_free)

/* `profile` must have a base. Returns false when out of memory. */
bool op_changes_make(struct op_changes *changes, const struct op_symbolized_profile *profile);
/* Returns NULL if neither profile has that function. */
const struct op_change *op_changes_find(const struct op_changes *changes, const char *name,
                                        const char *image);
void op_changes_free(struct op_changes *changes);

static inline double op_change_of(const uint64_t weights[OP_SIDES])
{
	return (double)weights[OP_AFTER] - (double)weights[OP_BEFORE];
}

/* Whether the change in self time is under two standard deviations of sampling. */
static inline bool op_change_is_noise(const struct op_change *change)
{
	return op_change_of(change->self) * op_change_of(change->self) <= 4 * change->variance;
}

/* Whether there is a base that is of some run. */
bool op_has_base(const struct op_symbolized_profile *profile);
/* Appends both titles, their notes, and the change of the whole, as in report/notes.h. */
void op_format_diff_notes(struct op_text *text, const char *prefix,
                          const struct op_symbolized_profile *profile,
                          const struct op_changes *changes);
/* Appends "+12.30 ms (+20.1%)". */
void op_format_change(struct op_text *text, enum op_unit unit, const uint64_t weights[OP_SIDES]);
/* Appends "+20.1%", "new" or "gone". */
void op_format_relative_change(struct op_text *text, const uint64_t weights[OP_SIDES]);
