/* Hash tables. Both kinds start from { 0 }, and neither locks. */
#pragma once

#include "base/util.h"

uint64_t op_hash_bytes(const void *bytes, size_t size);

static inline uint64_t op_hash_mix(uint64_t a, uint64_t b)
{
	uint64_t hash = (a ^ (b << 32 | b >> 32)) * UINT64_C(0x9e3779b97f4a7c15) + b;

	hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return hash ^ hash >> 32;
}

/*
 * Finds ids by hash, for items that the caller stores and compares. Ids start at 1.
 *
 *	struct op_probe probe = op_table_probe(&table, hash);
 *	while ((id = op_table_next(&table, &probe)) && !same(id, key)) ;
 */
struct op_table {
	struct op_table_slot {
		uint32_t hash;
		uint32_t id;
	} * slots;
	uint32_t mask;
	uint32_t count;
};

struct op_probe {
	uint32_t hash;
	uint32_t at;
};

static inline struct op_probe op_table_probe(const struct op_table *table, uint64_t hash)
{
	return (struct op_probe){ (uint32_t)hash, (uint32_t)hash & table->mask };
}

static inline void op_table_prefetch(const struct op_table *table, uint64_t hash)
{
	if (table->slots)
		__builtin_prefetch(&table->slots[(uint32_t)hash & table->mask]);
}

/* The next id that may match, or 0. */
static inline uint32_t op_table_next(const struct op_table *table, struct op_probe *probe)
{
	while (table->slots) {
		const struct op_table_slot slot = table->slots[probe->at];

		probe->at = (probe->at + 1) & table->mask;
		if (!slot.id || slot.hash == probe->hash)
			return slot.id;
	}
	return 0;
}

/* False when out of memory. */
bool op_table_add(struct op_table *table, uint64_t hash, uint32_t id);
void op_table_free(struct op_table *table);

/* Maps a number to a pointer that is not NULL. */
struct op_map {
	struct op_map_slot {
		uint64_t key;
		void *value;
	} * slots;
	size_t mask;
	size_t count;
};

void *op_map_get(const struct op_map *map, uint64_t key);
/* Adds or replaces. False when out of memory. */
bool op_map_put(struct op_map *map, uint64_t key, void *value);
/* Returns the value that was removed, or NULL. */
void *op_map_remove(struct op_map *map, uint64_t key);
/* Walks an unchanging map: `for (size_t at = 0; (value = op_map_next(map, &at));)`. */
void *op_map_next(const struct op_map *map, size_t *at);
/* Does not free the values. */
void op_map_free(struct op_map *map);

/* Removes the key only if it still maps to this value. */
static inline void op_map_withdraw(struct op_map *map, uint64_t key, const void *value)
{
	if (op_map_get(map, key) == value)
		op_map_remove(map, key);
}
