/* Unwind rules for Go's functions, from their frame sizes and their prologues. */
#pragma once

#include "elf/worker/eh_frame.h"
#include "elf/worker/go_table.h"

struct op_go_frames {
	const struct op_elf *image;
	const struct op_go_table *table;
	/* Before Go 1.21, the functions that call systemstack. Free `items`. */
	OP_VECTOR(struct op_go_switcher {
		const char *name;
		uint32_t offset; /* of a return address in it */
	})
	switchers;
	uint32_t systemstack_switch; /* its offset, on x86-64; or 0 */
};

/*
 * Adds an FDE for each function, whose CIE is marked `go`. Added before those of .debug_frame,
 * which do not tell where a frame pointer is, they take their place. False when out of memory.
 */
bool op_go_frames_add(struct op_eh_frame *frames, const struct op_elf *image,
                      const struct op_go_table *table);

/* Start from the first two members. Returns false when out of memory. */
bool op_go_frames_prepare(struct op_go_frames *go);

struct op_unwind_rule;
typedef void op_row_sink(void *context, uint64_t offset, const struct op_unwind_rule *rule);

/* Hands over the rows of such an FDE, in the order of the code. */
void op_go_frames_rows(const struct op_go_frames *go, const struct op_fde *fde, op_row_sink *sink,
                       void *context);
