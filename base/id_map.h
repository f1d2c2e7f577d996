/* A dense map from small ids to numbers, which are 0 until set. Start from { 0 }. */
#pragma once

#include <string.h>

#include "base/vector.h"

struct op_id_map {
	uint32_t *values;
	size_t capacity;
};

#define AUTO_ID_MAP CLEANUP(op_id_map_free)

/* Returns a pointer to an id's number, valid until the next call; NULL when out of memory. */
static inline uint32_t *op_id_map_at(struct op_id_map *ids, uint32_t id)
{
	if (id >= ids->capacity) {
		const size_t old = ids->capacity;
		uint32_t *grown =
			op_vector_grow(ids->values, &ids->capacity, (size_t)id + 1, sizeof(*grown));

		if (!grown)
			return NULL;
		memset(grown + old, 0, (ids->capacity - old) * sizeof(*grown));
		ids->values = grown;
	}
	return &ids->values[id];
}

static inline uint32_t op_id_map_get(const struct op_id_map *ids, uint32_t id)
{
	return id < ids->capacity ? ids->values[id] : 0;
}

static inline void op_id_map_free(struct op_id_map *ids)
{
	free(ids->values);
	*ids = (struct op_id_map){ 0 };
}
