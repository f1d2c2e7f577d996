/* The text of /proc/kallsyms and /proc/modules. */
#pragma once

#include "base/cursor.h"
#include "base/table.h"
#include "base/text.h"
#include "base/vector.h"

enum {
	OP_MODULE_NAME_MAX = 64,
	OP_MODULE_LIST_BYTES_MAX = 4 << 20,
};

/* The kernel's code symbols. Start from { 0 }. Does not lock. */
struct op_kallsyms {
	OP_VECTOR(struct op_kallsym {
		uint64_t address;
		uint32_t name;    /* offset in `names` */
		uint16_t rank;    /* the lowest wins among aliases; 0 ends the code before it */
		bool is_namesake; /* of a function on an earlier line */
	})
	symbols;
	struct op_text names;
	struct op_table firsts; /* one more than the offset of each distinct name */
	size_t sorted;          /* how many symbols there were at the last sort */
	uint64_t reached;       /* every symbol of the kernel proper below this has been added */
	uint64_t text_start;    /* these four are 0 until they have been seen */
	uint64_t text_end;
	uint64_t lock_start;
	uint64_t lock_end;
	bool hidden; /* the addresses are all 0 */
};

/* Adds whole lines, and leaves the rest in `text`. False when out of memory or past the cap. */
bool op_kallsyms_add(struct op_kallsyms *table, struct op_cursor *text);
/* Returns the function, or NULL. Valid until the table changes. */
const struct op_kallsym *op_kallsyms_find(struct op_kallsyms *table, uint64_t address);
void op_kallsyms_free(struct op_kallsyms *table);

static inline const char *op_kallsym_name(const struct op_kallsyms *table,
                                          const struct op_kallsym *symbol)
{
	return table->names.data + symbol->name;
}

/* Only a namesake's module is kept. Returns "" for the rest, and for the kernel proper. */
static inline const char *op_kallsym_module(const struct op_kallsyms *table,
                                            const struct op_kallsym *symbol)
{
	return symbol->is_namesake ? strchr(op_kallsym_name(table, symbol), '\0') + 1 : "";
}

struct op_module {
	char name[OP_MODULE_NAME_MAX];
	uint64_t start; /* 0 if it is hidden */
};

/* Reads the next line of /proc/modules. Returns false at the end. */
bool op_module_next(struct op_cursor *text, struct op_module *module);
