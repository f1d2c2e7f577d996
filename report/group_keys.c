#include "report/group_keys.h"

#include <string.h>

static int compare_strings(const char *a, const char *b)
{
	if (a == b)
		return 0;
	if (a && b)
		return strcmp(a, b);
	return a ? 1 : -1;
}

int op_group_key_compare(const struct op_group_key *a, const struct op_group_key *b)
{
	int order = compare_strings(a->name, b->name);

	if (!order)
		order = compare_strings(a->image, b->image);
	if (!order)
		order = compare_strings(a->file, b->file);
	return order ? order : (a->number > b->number) - (a->number < b->number);
}

static uint64_t hash_string(uint64_t hash, const char *string)
{
	return op_hash_mix(hash, string ? op_hash_bytes(string, strlen(string)) : 0);
}

static uint64_t hash_key(const struct op_group_key *key)
{
	return hash_string(hash_string(hash_string(key->number, key->name), key->image), key->file);
}

static uint32_t find(const struct op_group_keys *keys, const struct op_group_key *key,
                     uint64_t hash)
{
	struct op_probe probe = op_table_probe(&keys->table, hash);

	for (uint32_t id; (id = op_table_next(&keys->table, &probe));)
		if (op_group_key_compare(op_group_keys_at(keys, id), key) == 0)
			return id;
	return 0;
}

uint32_t op_group_keys_find(const struct op_group_keys *keys, struct op_group_key key)
{
	return find(keys, &key, hash_key(&key));
}

uint32_t op_group_keys_add(struct op_group_keys *keys, struct op_group_key key)
{
	const uint64_t hash = hash_key(&key);
	uint32_t id = find(keys, &key, hash);

	if (id)
		return id;
	id = (uint32_t)keys->list.count + 1;
	if (!OP_VECTOR_RESERVE(&keys->list, id) || !op_table_add(&keys->table, hash, id))
		return 0;
	keys->list.items[keys->list.count++] = key;
	return id;
}

void op_group_keys_free(struct op_group_keys *keys)
{
	free(keys->list.items);
	op_table_free(&keys->table);
	*keys = (struct op_group_keys){ 0 };
}

struct op_group_key op_key_by_function(const struct op_symbolized_mapping *mapping,
                                       const struct op_symbolized_function *function,
                                       uint32_t line UNUSED)
{
	return (struct op_group_key){ function->name, mapping->path };
}

uint32_t *op_group_frames(struct op_group_keys *keys, const struct op_symbolized_profile *profile,
                          op_frame_key *key)
{
	AUTO_FREE uint32_t *ids = calloc(profile->lines.count + 1, sizeof(*ids));

	for (uint32_t id = 1; ids && id <= profile->locations.count; id++) {
		const struct op_symbolized_location *location = op_symbolized_location(profile, id);
		const struct op_symbolized_mapping *mapping =
			op_symbolized_mapping(profile, location->mapping);
		const uint32_t end = location->first_line + location->line_count;

		for (uint32_t at = location->first_line; at < end; at++) {
			const struct op_symbolized_line line = profile->lines.items[at];
			const struct op_symbolized_function *function =
				op_symbolized_function(profile, line.function);

			ids[at] = op_group_keys_add(keys, key(mapping, function, line.line));
			if (!ids[at])
				return NULL;
		}
	}
	return TAKE(ids);
}
