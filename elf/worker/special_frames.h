/*
 * Code that matters to unwinding in a way that call frame programs do not tell: where threads
 * start, where signal handlers return to, and stubs that linkers and C libraries leave undescribed.
 */
#pragma once

#include "elf/index_format.h"
#include "elf/worker/eh_frame.h"
#include "elf/worker/symtab.h"

struct op_special_frame {
	uint64_t offset;
	uint64_t end;
	/* For a landing, and for code without CFI. Other code takes only its flags. */
	struct op_unwind_rule rule;
};

/* Sorted. Start from { 0 }, and free `items`. */
struct op_special_frames {
	struct op_special_frame *items;
	size_t count;
	size_t capacity;
};

/* Adds to those that there are, and sorts. Returns false when out of memory. */
bool op_special_frames_find(struct op_special_frames *special_frames, const struct op_elf *image,
                            const struct op_eh_frame *frames, struct op_symbol_walk symbols);
