/*
 * Finds the frame that has a stack's self time. That is the leaf, but for a wait, whose leaf is
 * always the scheduler: there it is the innermost function of the program itself.
 */
#pragma once

#include "report/wait_names.h"

struct op_waits {
	const struct op_symbolized_profile *profile;
	struct op_wait_frame *frames; /* as the profile's `lines`; NULL if it has no waits */
};

struct op_self {
	uint32_t line;          /* an index in the profile's `lines` */
	uint32_t depth;         /* the frames that are further in, inlined ones included */
	enum op_wait_kind kind; /* OP_WAIT_KINDS if not even the state is known */
	uint32_t location;      /* an index in the stack */
};

#define AUTO_WAITS CLEANUP(op_waits_free)

/* Takes any profile. False when out of memory. */
bool op_waits_open(struct op_waits *waits, const struct op_symbolized_profile *profile);
void op_waits_free(struct op_waits *waits);

/* The stack must not be empty. */
struct op_self op_self_of(const struct op_waits *waits, struct op_symbolized_stack stack);
