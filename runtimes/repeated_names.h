/* Scans a source file for the names that it defines twice. Not for a process with privileges. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

enum {
	OP_SCANNED_BYTES_MAX = 2 << 20,
	OP_REPEATED_NAMES_MAX = 128,
};

struct op_name_hashes {
	OP_VECTOR(uint64_t) hashes; /* by op_hash_bytes */
};

/* Appends the name of each function that a text defines. Returns false when out of memory. */
typedef bool op_list_definitions_fn(uint32_t layout, struct op_cursor text,
                                    struct op_name_hashes *names);

struct op_repeated_names {
	uint64_t count; /* past the most that fit, every name counts as repeated */
	uint64_t hashes[OP_REPEATED_NAMES_MAX];
};

/* Finds none in a file that cannot be read. */
void op_repeated_names_scan(int file, op_list_definitions_fn *list_definitions, uint32_t layout,
                            struct op_repeated_names *repeated);
/* `repeated` may hold anything. */
bool op_repeated_names_have(const struct op_repeated_names *repeated, uint64_t hash);
