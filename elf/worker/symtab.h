/* Symbol tables. */
#pragma once

#include "elf/worker/input.h"

struct op_symtab {
	const struct op_elf *elf;
	struct op_cursor entries;
	struct op_cursor strings;  /* ends with a NUL, unless it is empty */
	struct op_cursor versions; /* of dynamic symbols; may be empty */
	bool dynamic;
};

struct op_symbol {
	const char *name;
	uint64_t address;
	uint64_t size;
	uint16_t section;
	uint8_t type;    /* STT_ */
	uint8_t binding; /* STB_ */
	uint8_t other;
	bool superseded; /* an old version, kept for old programs */
	/*
	 * Set by a walk, for a static symbol: its source file, and a number for that object file.
	 */
	const char *source;
	uint32_t source_number;
};

/* A walk through every symbol table of an input. Start from { 0 }. */
struct op_symbol_walk {
	struct op_symtab tables[4];
	uint32_t table_count;
	uint32_t table; /* that of the last symbol returned */
	size_t next;
	const char *source; /* of the last STT_FILE symbol, or NULL */
	uint32_t source_number;
	bool has_symtab;
};

/*
 * Returns an empty table if there is none. Dynamic symbols are found without a section table too.
 */
struct op_symtab op_symtab_find(const struct op_elf *elf, bool dynamic);
/* Returns false past the end. */
bool op_symtab_get(const struct op_symtab *table, uint64_t index, struct op_symbol *symbol);

/* Fails with -EFBIG if a table is over the limit. */
int op_symbol_walk_begin(struct op_symbol_walk *walk, const struct op_input *input,
                         struct op_error *err);
/* How many entries its tables have. */
size_t op_symbol_walk_count(const struct op_symbol_walk *walk);
/* Returns only symbols that are defined and have a name. */
bool op_symbol_walk_next(struct op_symbol_walk *walk, struct op_symbol *symbol);

static inline bool op_symbol_is_function(const struct op_symbol *symbol)
{
	return symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC;
}

/* Returns the length of a name without its version, as in memcpy@@GLIBC_2.14. */
size_t op_symbol_name_length(const char *name);
