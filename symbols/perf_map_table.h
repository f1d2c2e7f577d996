/*
 * The entries of a perf map file: "START SIZE name", in hex, one a line. A later entry replaces
 * what it overlaps, except for lookups with an earlier generation. Start from { 0 }. Does not lock.
 */
#pragma once

#include "base/cursor.h"
#include "base/text.h"
#include "base/vector.h"

enum {
	OP_PERF_MAP_NAME_MAX = 1024 /* longer ones are cut */
};

struct op_perf_map_table {
	OP_VECTOR(struct op_perf_map_entry {
		uint64_t start;
		uint64_t reach; /* the highest end of this entry and those sorted before it */
		uint32_t size;
		uint32_t name; /* offset in `names`, which also tells which entry is later */
	})
	entries;
	size_t sorted;
	struct op_text names;
	uint64_t cleared; /* bytes of names that op_perf_map_table_clear has dropped */
};

/* Adds whole lines, skipping malformed ones, and leaves the rest. False when out of memory. */
bool op_perf_map_table_add(struct op_perf_map_table *map, struct op_cursor *text);
/* Returns a number that stands for the entries added so far; 0 once the numbers have run out. */
uint32_t op_perf_map_table_generation(const struct op_perf_map_table *map);
/*
 * Returns the name of the latest entry of a generation that covers the address, or NULL. Generation
 * 0 has all entries. The name is valid until the map changes.
 */
const char *op_perf_map_table_find(struct op_perf_map_table *map, uint64_t address,
                                   uint32_t generation);
size_t op_perf_map_table_bytes(const struct op_perf_map_table *map);
/* Frees the entries. Earlier generations stay empty, whatever is added later. */
void op_perf_map_table_clear(struct op_perf_map_table *map);
void op_perf_map_table_free(struct op_perf_map_table *map);
