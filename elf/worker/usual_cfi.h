/*
 * The fast path of cfi.h, for programs that only push, pop and move the CFA, as nearly all do.
 * Their whole state fits one word, so a row needs no rule to be built, compared or hashed.
 */
#pragma once

#include "elf/worker/cfi.h"

enum {
	OP_USUAL_ROWS_MAX = 256
};

struct op_usual_row {
	uint64_t state; /* means the same rule in every function of one CIE; never 0 */
	uint32_t at;    /* in the function */
};

/*
 * After op_cfi_begin, and in place of op_cfi_next. Returns how many rows it has made, or 0 if the
 * program is not usual.
 */
size_t op_usual_cfi_run(const struct op_cfi *cfi, struct op_usual_row rows[OP_USUAL_ROWS_MAX]);

/* Returns the rule that op_cfi_next would have, valid until the next call. */
const struct op_unwind_rule *op_usual_cfi_rule(struct op_cfi *cfi, uint64_t state);
