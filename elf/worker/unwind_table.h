/* Flattens call frame programs into rows, and fills in for code that has none. */
#pragma once

#include "elf/worker/special_frames.h"

enum {
	OP_RECENT_RULE_BITS = 10
};

/* Start from { 0 }. */
struct op_row_list {
	OP_VECTOR(struct op_rule) rules;
	OP_VECTOR(uint32_t) offsets;
	OP_VECTOR(uint16_t) rule_of;
	struct op_table rule_ids;
	uint16_t recent[1 << OP_RECENT_RULE_BITS];
	bool failed; /* out of memory */
};

#define AUTO_ROWS CLEANUP(op_rows_free)

/* False when out of memory. */
bool op_rows_make(struct op_row_list *rows, const struct op_elf *image,
                  const struct op_frames *frames, const struct op_landmarks *landmarks);
void op_rows_free(struct op_row_list *rows);
