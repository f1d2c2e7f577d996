/* Numbers distinct keys from 1 up. It borrows their strings. Start from { 0 }. */
#pragma once

#include "base/table.h"
#include "base/vector.h"
#include "profile/symbolized.h"

/* What a report sums by: a function, a source line, a process. Any string may be NULL. */
struct op_group_key {
	const char *name;
	const char *image;
	const char *file;
	uint64_t number;
};

struct op_group_keys {
	OP_VECTOR(struct op_group_key) list;
	struct op_table table;
};

/* 0 when out of memory. */
uint32_t op_group_keys_add(struct op_group_keys *keys, struct op_group_key key);
/* 0 if it is not there. */
uint32_t op_group_keys_find(const struct op_group_keys *keys, struct op_group_key key);
void op_group_keys_free(struct op_group_keys *keys);

static inline const struct op_group_key *op_group_keys_at(const struct op_group_keys *keys,
                                                          uint32_t id)
{
	return &keys->list.items[id - 1];
}

/* By name, then by the other fields. */
int op_group_key_compare(const struct op_group_key *a, const struct op_group_key *b);

/* Returns the key of a frame as views show it: one line of a location. */
typedef struct op_group_key op_frame_key(const struct op_symbolized_mapping *mapping,
                                         const struct op_symbolized_function *function,
                                         uint32_t line);

op_frame_key op_key_by_function;

/*
 * Adds the key of every frame of a profile. Returns their ids, indexed as the profile's `lines`
 * are, for the caller to free; NULL when out of memory.
 */
uint32_t *op_group_frames(struct op_group_keys *keys, const struct op_symbolized_profile *profile,
                          op_frame_key *key);
