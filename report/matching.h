/* Which functions of a profile and its base are the same, though the program has been edited. */
#pragma once

#include "report/group_keys.h"

enum op_side {
	OP_BEFORE,
	OP_AFTER,
	OP_SIDES,
};

/* Start from { 0 }. It borrows the strings of both profiles. */
struct op_matching {
	struct op_group_keys functions; /* of both profiles, by name and image */
	uint32_t *by_line[OP_SIDES];    /* ids in `functions`, indexed as a profile's `lines` */
	uint32_t *row_of;               /* by such an id: its id in `rows` */
	struct op_group_keys rows;      /* each has the name to show */
	bool has_moved;                 /* some row has a name without its line or offset */
	struct op_arena names;
};

static inline const struct op_symbolized_profile *
op_side_of(const struct op_symbolized_profile *profile, enum op_side side)
{
	return side == OP_BEFORE ? profile->base : profile;
}

/* `profile` must have a base. Returns false when out of memory. */
bool op_matching_make(struct op_matching *matching, const struct op_symbolized_profile *profile);
void op_matching_free(struct op_matching *matching);
