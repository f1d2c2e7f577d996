/* The kernel's code symbols, from the text of /proc/kallsyms. Start from { 0 }. Does not lock. */
#pragma once

#include "base/cursor.h"
#include "base/text.h"
#include "base/vector.h"

struct op_kallsyms {
	OP_VECTOR(struct op_kallsym {
		uint64_t address;
		uint32_t name; /* offset in `names` */
		uint32_t rank; /* the lowest wins among aliases; 0 ends the code before it */
	})
	symbols;
	struct op_text names;
	size_t sorted;       /* how many symbols there were at the last sort */
	uint64_t reached;    /* every symbol of the kernel proper below this has been added */
	uint64_t text_start; /* these four are 0 until they have been seen */
	uint64_t text_end;
	uint64_t lock_start;
	uint64_t lock_end;
	bool hidden; /* the addresses are all 0 */
};

/* Adds whole lines, and leaves the rest in `text`. False when out of memory or past the cap. */
bool op_kallsyms_add(struct op_kallsyms *table, struct op_cursor *text);
/* Returns the function's name, or NULL. Valid until the table changes. */
const char *op_kallsyms_find(struct op_kallsyms *table, uint64_t address);
void op_kallsyms_free(struct op_kallsyms *table);
