/* Flattens call frame programs into rows, and fills in for code that has none. */
#pragma once

#include "elf/worker/go_frames.h"
#include "elf/worker/offset_list.h"
#include "elf/worker/special_frames.h"
#include "elf/worker/x86_frames.h"

enum {
	OP_RECENT_RULE_BITS = 9
};

/* Start from { 0 }. */
struct op_unwind_row_list {
	OP_VECTOR(struct op_unwind_rule) rules;
	struct op_offset_list rule_at;
	uint32_t end; /* of the file, past which there is no code */
	struct op_table rule_ids;
	/* The ids of the rules that states of usual_cfi.h stand for. */
	struct op_recent_rule {
		uint64_t state;
		const struct op_cie *cie;
		uint16_t id;
	} recent[1 << OP_RECENT_RULE_BITS];
	bool failed; /* out of memory */
};

#define AUTO_ROWS CLEANUP(op_unwind_table_free)

/* What tells of the code that no call frame program describes. Start from { 0 }. */
struct op_other_frames {
	struct op_special_frames special;
	struct op_go_frames go;
	struct op_x86_frames derived;
};

/* Returns false when out of memory. */
bool op_unwind_table_make(struct op_unwind_row_list *rows, const struct op_elf *image,
                          const struct op_eh_frame *frames, const struct op_other_frames *others);
void op_unwind_table_free(struct op_unwind_row_list *rows);
