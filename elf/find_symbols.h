/* Finds a few symbols of a file by name, in a worker. */
#pragma once

#include "elf/index.h"

enum {
	OP_FOUND_SYMBOLS_MAX = 16,
	OP_FOUND_BYTES = 512,
};

/* Before a name: it is no symbol's, but the start of a constant string. */
#define OP_FIND_TEXT "\""

/* All zeroes if the file does not define it. Every value is a stranger's. */
struct op_found_symbol {
	uint64_t address; /* as linked */
	uint64_t size;
	uint64_t code_offset;          /* of a function in the file; else 0 */
	uint8_t bytes[OP_FOUND_BYTES]; /* what the file has from there on, before relocation */
};

struct op_found_symbols {
	uint64_t machine; /* EM_; 0 for a 32-bit file */
	struct op_found_symbol symbols[OP_FOUND_SYMBOLS_MAX];
};

/* `names` ends with NULL. Waits for a worker. */
int op_index_find_symbols(struct op_indexer *indexer, int fd, const char *const *names,
                          struct op_found_symbols *found, struct op_error *err);

/* Whether an index with symbols has a variable of this name. It looks at every one. */
bool op_index_has_object(const struct op_index *index, const char *name);
