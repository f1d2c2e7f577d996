#include "base/table.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
	FIRST_SLOTS = 16
};

uint64_t op_hash_bytes(const void *bytes, size_t size)
{
	return XXH3_64bits(bytes, size);
}

/* Tables stay at most three quarters full, so every probe ends on an empty slot. */
static bool is_too_full(size_t count, size_t mask)
{
	return (count + 1) * 4 > (mask + 1) * 3;
}

static void table_insert(struct op_table *table, struct op_table_slot slot)
{
	uint32_t at = slot.hash & table->mask;

	while (table->slots[at].id)
		at = (at + 1) & table->mask;
	table->slots[at] = slot;
	table->count++;
}

bool op_table_add(struct op_table *table, uint64_t hash, uint32_t id)
{
	if (!table->slots || is_too_full(table->count, table->mask)) {
		const uint32_t old = table->slots ? table->mask + 1 : 0;
		const uint32_t size = old ? old * 2 : FIRST_SLOTS;
		struct op_table grown = { .mask = size - 1 };

		if (!size || !(grown.slots = calloc(size, sizeof(*grown.slots))))
			return false;
		for (uint32_t i = 0; i < old; i++)
			if (table->slots[i].id)
				table_insert(&grown, table->slots[i]);
		free(table->slots);
		*table = grown;
	}
	table_insert(table, (struct op_table_slot){ (uint32_t)hash, id });
	return true;
}

void op_table_free(struct op_table *table)
{
	free(table->slots);
	*table = (struct op_table){ 0 };
}

static size_t map_home(const struct op_map *map, uint64_t key)
{
	return (size_t)op_hash_mix(key, 0) & map->mask;
}

/* The key's slot, or the empty one where it belongs. */
static struct op_map_slot *map_slot(const struct op_map *map, uint64_t key)
{
	size_t at = map_home(map, key);

	while (map->slots[at].value && map->slots[at].key != key)
		at = (at + 1) & map->mask;
	return &map->slots[at];
}

void *op_map_get(const struct op_map *map, uint64_t key)
{
	return map->slots ? map_slot(map, key)->value : NULL;
}

bool op_map_put(struct op_map *map, uint64_t key, void *value)
{
	if (!map->slots || (is_too_full(map->count, map->mask) && !op_map_get(map, key))) {
		const size_t old = map->slots ? map->mask + 1 : 0;
		const size_t size = old ? old * 2 : FIRST_SLOTS;
		struct op_map grown = { .mask = size - 1, .count = map->count };

		if (!size || !(grown.slots = calloc(size, sizeof(*grown.slots))))
			return false;
		for (size_t i = 0; i < old; i++)
			if (map->slots[i].value)
				*map_slot(&grown, map->slots[i].key) = map->slots[i];
		free(map->slots);
		*map = grown;
	}
	struct op_map_slot *slot = map_slot(map, key);

	map->count += !slot->value;
	*slot = (struct op_map_slot){ key, value };
	return true;
}

void *op_map_remove(struct op_map *map, uint64_t key)
{
	const struct op_map_slot *slot = map->slots ? map_slot(map, key) : NULL;

	if (!slot || !slot->value)
		return NULL;
	void *value = slot->value;
	size_t hole = (size_t)(slot - map->slots);

	/*
	 * Later slots of the same cluster move back, unless that would put one before its home
	 * slot.
	 */
	for (size_t at = (hole + 1) & map->mask; map->slots[at].value; at = (at + 1) & map->mask) {
		if (((at - map_home(map, map->slots[at].key)) & map->mask) >=
		    ((at - hole) & map->mask)) {
			map->slots[hole] = map->slots[at];
			hole = at;
		}
	}
	map->slots[hole].value = NULL;
	map->count--;
	return value;
}

void *op_map_next(const struct op_map *map, size_t *at)
{
	while (map->slots && *at <= map->mask) {
		void *value = map->slots[(*at)++].value;

		if (value)
			return value;
	}
	return NULL;
}

void op_map_free(struct op_map *map)
{
	free(map->slots);
	*map = (struct op_map){ 0 };
}
