/*
 * What a JIT has said of its code: ranges with names, each with the time at which it took the place
 * of what it overlaps. Start from { 0 }. Does not lock.
 */
#pragma once

#include "base/cursor.h"
#include "base/text.h"
#include "base/vector.h"

enum {
	OP_PERF_MAP_NAME_MAX = 1024,       /* longer ones are cut */
	OP_PERF_MAP_OVERLAPS_MAX = 1 << 14 /* more entries around one address are not told apart */
};

/* Some moment from `from` to `to`. */
struct op_moment {
	uint64_t from;
	uint64_t to;
};

struct op_perf_map_entry {
	uint64_t start;
	uint64_t reach; /* the highest end of this entry and those sorted before it */
	uint32_t size;
	uint32_t name; /* offset in `names`, which also tells which entry is later */
	struct op_moment made;
};

struct op_perf_map_table {
	OP_VECTOR(struct op_perf_map_entry) entries;
	size_t sorted;
	struct op_text names;
	uint64_t cleared;   /* bytes of names that op_perf_map_table_clear has dropped */
	uint32_t edition;   /* the first name of the file since it was last rewritten */
	uint64_t rewritten; /* from this time on, earlier entries do not count */
};

/* Adds an entry, unless it is empty or impossible. False when out of memory. */
bool op_perf_map_table_put(struct op_perf_map_table *map, uint64_t start, uint64_t size,
                           struct op_cursor name, struct op_moment made);
/*
 * Adds whole lines of "START SIZE name", in hex, skipping malformed ones, and leaves the rest.
 * False when out of memory.
 */
bool op_perf_map_table_add(struct op_perf_map_table *map, struct op_cursor *text,
                           struct op_moment made);
/* The entries that follow replace all before them, from `time` on. */
void op_perf_map_table_rewrite(struct op_perf_map_table *map, uint64_t time);
/* Lookups do this themselves if they must. */
void op_perf_map_table_sort(struct op_perf_map_table *map);

/* Its entries are valid until the map changes. */
struct op_perf_map_match {
	/* NULL if there is none, or if it is unclear which. */
	const struct op_perf_map_entry *entry;
	bool unclear;
	bool later;   /* the entry is the first that was made, and only after the moment */
	bool gave_up; /* there were more than `overlaps` to look at */
};

/* Finds the entry that covered an address at a moment. UINT64_MAX stands for the newest. */
struct op_perf_map_match op_perf_map_table_at(struct op_perf_map_table *map, uint64_t address,
                                              struct op_moment moment, size_t overlaps);

/* Numbers an entry, from 1. No number is used again after op_perf_map_table_clear. */
static inline uint64_t op_perf_map_entry_id(const struct op_perf_map_table *map,
                                            const struct op_perf_map_entry *entry)
{
	return map->cleared + entry->name + 1;
}

/* Returns NULL if the entry has been cleared. */
static inline const char *op_perf_map_table_name(const struct op_perf_map_table *map, uint64_t id)
{
	return id - 1 - map->cleared < map->names.size ? map->names.data + (id - 1 - map->cleared)
	                                               : NULL;
}

size_t op_perf_map_table_bytes(const struct op_perf_map_table *map);
void op_perf_map_table_clear(struct op_perf_map_table *map);
void op_perf_map_table_free(struct op_perf_map_table *map);
