/* Procedure linkage tables: the stubs through which code calls other files, and ifuncs. */
#pragma once

#include "base/vector.h"
#include "elf/worker/symtab.h"

/* One section of stubs. */
struct op_plt {
	Elf_Scn *section;
	struct op_cursor code;
	uint64_t address;
	uint64_t offset;
	uint64_t entry_size; /* as the file states it; may be 0 */
};

/* Start from { 0 }. Returns false after the last. */
bool op_plt_next(const struct op_elf *image, struct op_plt *plt);
/* Returns the size of PLT0, the code that calls the dynamic loader, or 0 if there is none. */
uint64_t op_plt_header_size(const struct op_elf *image, const struct op_plt *plt);

struct op_stub {
	uint64_t offset;
	uint32_t size;
	const char *name;  /* of what it calls; or NULL, and then */
	uint64_t resolver; /* the address of the ifunc that chooses that */
};

/* Start from { 0 }, and free `items`. */
struct op_stubs {
	struct op_stub *items;
	size_t count;
	size_t capacity;
};

/* Returns false when out of memory. */
bool op_stubs_find(struct op_stubs *stubs, const struct op_elf *image);
