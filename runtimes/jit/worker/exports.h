/* The symbols that a loaded ELF file exports, found in the target's memory. */
#pragma once

#include "runtimes/jit/worker/memory.h"

struct op_exports {
	struct op_memory *memory;
	uint64_t header;
	uint64_t bias;
	uint64_t symbols;
	uint64_t strings;
	uint64_t gnu_hash;
	uint64_t sysv_hash;
};

/* `image` is that of op_jit_setup. Returns false if no 64-bit file with symbols is loaded there. */
bool op_exports_open(struct op_exports *exports, struct op_memory *memory, uint64_t image);
/* Returns the symbol's address, or 0. */
uint64_t op_exports_find(const struct op_exports *exports, const char *name);
