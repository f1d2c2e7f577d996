#include "profile/symbolized.h"

#include <string.h>

static void free_companion(struct op_symbolized_profile *companion)
{
	if (companion)
		op_symbolized_free(companion);
	free(companion);
}

void op_symbolized_free(struct op_symbolized_profile *profile)
{
	free_companion(profile->base);
	free_companion(profile->memory);
	free(profile->notes.items);
	free(profile->sources.items);
	op_gaps_free(&profile->gaps);
	free(profile->strings.items);
	free(profile->functions.items);
	free(profile->mappings.items);
	free(profile->locations.items);
	free(profile->lines.items);
	free(profile->stacks.items);
	free(profile->tasks.items);
	free(profile->samples.items);
	free(profile->accesses.items);
	free(profile->extras.items);
	op_arena_free(&profile->arena);
	op_table_free(&profile->string_table);
	op_table_free(&profile->function_table);
	op_table_free(&profile->mapping_table);
}

static bool is_id(uint32_t id, size_t count)
{
	return id && id <= count;
}

/* Enters the last of `count` items in a table. Returns its id, or 0. */
static uint32_t index_last(struct op_table *table, uint64_t hash, size_t count)
{
	return op_table_add(table, hash, (uint32_t)count) ? (uint32_t)count : 0;
}

const char *op_symbolized_add_string(struct op_symbolized_profile *profile, const char *string)
{
	const size_t size = strlen(string) + 1;
	const uint64_t hash = op_hash_bytes(string, size);
	struct op_probe probe = op_table_probe(&profile->string_table, hash);

	for (uint32_t id; (id = op_table_next(&profile->string_table, &probe));)
		if (strcmp(profile->strings.items[id - 1], string) == 0)
			return profile->strings.items[id - 1];
	const char *copy = op_arena_copy(&profile->arena, string, size);

	if (!copy || !OP_VECTOR_PUSH(&profile->strings, copy))
		return NULL;
	return index_last(&profile->string_table, hash, profile->strings.count) ? copy : NULL;
}

/* Replaces a string, unless it is NULL, by the profile's copy, which compares by address. */
static bool intern(struct op_symbolized_profile *profile, const char **string)
{
	if (!*string)
		return true;
	*string = op_symbolized_add_string(profile, *string);
	return *string != NULL;
}

uint32_t op_symbolized_add_function(struct op_symbolized_profile *profile,
                                    struct op_symbolized_function function)
{
	if (!intern(profile, &function.name) || !intern(profile, &function.file))
		return 0;
	const uint64_t hash = op_hash_mix((uintptr_t)function.name, (uintptr_t)function.file);
	struct op_probe probe = op_table_probe(&profile->function_table, hash);

	for (uint32_t id; (id = op_table_next(&profile->function_table, &probe));) {
		const struct op_symbolized_function *known = op_symbolized_function(profile, id);

		if (known->name == function.name && known->file == function.file)
			return id;
	}
	if (!OP_VECTOR_PUSH(&profile->functions, function))
		return 0;
	return index_last(&profile->function_table, hash, profile->functions.count);
}

static bool same_mapping(const struct op_symbolized_mapping *a,
                         const struct op_symbolized_mapping *b)
{
	return a->path == b->path && a->kind == b->kind && a->is_marker == b->is_marker &&
	       a->build_id.size == b->build_id.size &&
	       memcmp(a->build_id.bytes, b->build_id.bytes, a->build_id.size) == 0;
}

uint32_t op_symbolized_add_mapping(struct op_symbolized_profile *profile,
                                   struct op_symbolized_mapping mapping)
{
	if (!intern(profile, &mapping.path))
		return 0;
	const uint64_t hash =
		op_hash_mix((uintptr_t)mapping.path,
	                    op_hash_bytes(mapping.build_id.bytes, mapping.build_id.size));
	struct op_probe probe = op_table_probe(&profile->mapping_table, hash);

	for (uint32_t id; (id = op_table_next(&profile->mapping_table, &probe));)
		if (same_mapping(op_symbolized_mapping(profile, id), &mapping))
			return id;
	if (!OP_VECTOR_PUSH(&profile->mappings, mapping))
		return 0;
	return index_last(&profile->mapping_table, hash, profile->mappings.count);
}

uint32_t op_symbolized_add_location(struct op_symbolized_profile *profile, uint32_t mapping,
                                    uint64_t address, const struct op_symbolized_line *lines,
                                    uint32_t count)
{
	const struct op_symbolized_location location = { address, mapping,
		                                         (uint32_t)profile->lines.count, count };

	if (!count || !is_id(mapping, profile->mappings.count) ||
	    count > UINT32_MAX - profile->lines.count)
		return 0;
	for (uint32_t i = 0; i < count; i++)
		if (!is_id(lines[i].function, profile->functions.count) ||
		    !OP_VECTOR_PUSH(&profile->lines, lines[i]))
			return 0;
	profile->max_line_count = MAX(profile->max_line_count, count);
	return OP_VECTOR_PUSH(&profile->locations, location) ? (uint32_t)profile->locations.count
	                                                     : 0;
}

static bool is_too_deep(const struct op_symbolized_profile *profile, const uint32_t *locations,
                        uint32_t count)
{
	uint64_t depth = 0;

	if ((uint64_t)count * profile->max_line_count <= OP_SYMBOLIZED_MAX_DEPTH)
		return false;
	for (uint32_t i = 0; i < count; i++)
		depth += op_symbolized_location(profile, locations[i])->line_count;
	return depth > OP_SYMBOLIZED_MAX_DEPTH;
}

uint32_t op_symbolized_add_stack(struct op_symbolized_profile *profile, const uint32_t *locations,
                                 uint32_t count)
{
	const size_t id = profile->stacks.count + 1;

	for (uint32_t i = 0; i < count; i++)
		if (!is_id(locations[i], profile->locations.count))
			return 0;
	if (!count || is_too_deep(profile, locations, count) || id > UINT32_MAX - count ||
	    !OP_VECTOR_RESERVE(&profile->stacks, id + count))
		return 0;
	profile->stacks.items[id - 1] = count;
	memcpy(&profile->stacks.items[id], locations, count * sizeof(*locations));
	profile->stacks.count = id + count;
	return (uint32_t)id;
}

/* The kernel gives -1 for a task that it has already released. */
static uint32_t known_id(uint32_t id)
{
	return id == UINT32_MAX ? 0 : id;
}

uint32_t op_symbolized_add_task(struct op_symbolized_profile *profile,
                                struct op_symbolized_task task)
{
	task.pid = known_id(task.pid);
	if (task.exe > profile->mappings.count || !intern(profile, &task.comm) ||
	    !intern(profile, &task.process_comm) || !intern(profile, &task.cgroup) ||
	    !intern(profile, &task.command) || !intern(profile, &task.fields) ||
	    !OP_VECTOR_PUSH(&profile->tasks, task))
		return 0;
	return (uint32_t)profile->tasks.count;
}

bool op_symbolized_add_note(struct op_symbolized_profile *profile, const char *note)
{
	if (!intern(profile, &note))
		return false;
	for (size_t i = 0; i < profile->notes.count; i++)
		if (profile->notes.items[i] == note)
			return true;
	return OP_VECTOR_PUSH(&profile->notes, note);
}

bool op_symbolized_add_source(struct op_symbolized_profile *profile,
                              struct op_symbolized_source source)
{
	return intern(profile, &source.path) && intern(profile, &source.text) &&
	       intern(profile, &source.problem) && OP_VECTOR_PUSH(&profile->sources, source);
}

const struct op_symbolized_source *op_symbolized_source(const struct op_symbolized_profile *profile,
                                                        const char *path)
{
	for (size_t i = 0; i < profile->sources.count; i++)
		if (strcmp(profile->sources.items[i].path, path) == 0)
			return &profile->sources.items[i];
	return NULL;
}

uint32_t op_symbolized_add_extra(struct op_symbolized_profile *profile,
                                 const struct op_symbolized_extra *extra)
{
	if (extra->counter >= OP_NUMBERED_COUNTERS ||
	    (extra->branch && extra->branch >= profile->stacks.count) ||
	    !OP_VECTOR_PUSH(&profile->extras, *extra))
		return 0;
	return (uint32_t)profile->extras.count;
}

bool op_symbolized_add_sample(struct op_symbolized_profile *profile,
                              const struct op_symbolized_sample *sample)
{
	if (!is_id(sample->task, profile->tasks.count) ||
	    (sample->stack && sample->stack >= profile->stacks.count) ||
	    !OP_VECTOR_PUSH(&profile->samples, *sample))
		return false;
	profile->samples.items[profile->samples.count - 1].tid = known_id(sample->tid);
	profile->total.samples += sample->samples;
	profile->total.weight += sample->weight;
	return true;
}

bool op_symbolized_add_access(struct op_symbolized_profile *profile,
                              const struct op_symbolized_access *access)
{
	if (!is_id(access->location, profile->locations.count) ||
	    !OP_VECTOR_PUSH(&profile->accesses, *access))
		return false;
	profile->total.samples += access->samples;
	profile->total.weight += access->weight;
	return true;
}
