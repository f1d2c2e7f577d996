/*
 * fields/NAME: the values of a tracepoint's field by share, and the functions that they came from.
 */
#include <inttypes.h>

#include "report/format.h"
#include "report/group_keys.h"
#include "report/views/columns.h"
#include "report/views/views.h"

enum {
	ORIGINS_SHOWN = 3,
	WIDTH_MAX = 48,
};

static const char over_limit[] = OP_LABEL_OVER_LIMIT;

/* The samples of one value from one function. */
struct part {
	const char *value;
	const char *origin;
	uint64_t samples;
	uint64_t weight;
	uint64_t value_weight; /* of all parts with that value */
};

struct table {
	struct op_arena strings;
	struct op_group_keys values;
	struct op_group_keys keys; /* of `parts` */
	OP_VECTOR(struct part) parts;
	OP_VECTOR(uint64_t) value_weights;
};

static void table_free(struct table *table)
{
	op_arena_free(&table->strings);
	op_group_keys_free(&table->values);
	op_group_keys_free(&table->keys);
	free(table->parts.items);
	free(table->value_weights.items);
}

/* The loader has its own copy of the C library's system calls, which is then the first frame. */
static bool is_c_library(const char *path, bool is_first)
{
	static const char *const starts[] = { "libc.so", "libc-2", "libpthread", "ld-musl" };

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (op_starts_with(op_short_image(path), starts[i]))
			return true;
	return is_first && op_starts_with(op_short_image(path), "ld-");
}

/*
 * Returns the innermost real function outside the kernel and the C library, or the nearest to that.
 */
static const char *origin_of(const struct op_symbolized_profile *profile, uint32_t id)
{
	const struct op_symbolized_stack stack = op_symbolized_stack(profile, id);
	const char *origin = "[unknown]";
	int best = -1;

	for (uint32_t at = 0; at < stack.count; at++) {
		const struct op_symbolized_location *location =
			op_symbolized_location(profile, stack.locations[at]);
		const struct op_symbolized_mapping *mapping =
			op_symbolized_mapping(profile, location->mapping);
		const int rank = mapping->is_marker                      ? 0
		                 : mapping->kind == OP_MAPPING_KERNEL    ? 1
		                 : is_c_library(mapping->path, best < 2) ? 2
		                                                         : 3;

		if (rank > best)
			origin = op_symbolized_function(profile,
			                                profile->lines
			                                        .items[location->first_line +
			                                               location->line_count - 1]
			                                        .function)
			                 ->name;
		best = MAX(best, rank);
	}
	return origin;
}

/* Returns the id of a task's value, or 0 when out of memory. */
static uint32_t add_value(struct table *table, const struct op_symbolized_task *task,
                          const char *name)
{
	struct op_label label;

	if (!op_labels_find(task->fields, name, &label))
		label = (struct op_label){ .value = over_limit, .value_size = strlen(over_limit) };
	char *value = op_arena_copy(&table->strings, label.value, label.value_size + 1);

	if (!value)
		return 0;
	value[label.value_size] = '\0';
	const uint32_t id = op_group_keys_add(&table->values, (struct op_group_key){ value });

	return id <= table->value_weights.count || OP_VECTOR_PUSH(&table->value_weights, 0) ? id
	                                                                                    : 0;
}

static bool add_samples(struct table *table, const struct op_symbolized_profile *profile,
                        const char *name)
{
	AUTO_FREE uint32_t *by_task = calloc(profile->tasks.count + 1, sizeof(*by_task));

	for (size_t i = 0; by_task && i < profile->samples.count; i++) {
		const struct op_symbolized_sample *sample = &profile->samples.items[i];
		uint32_t *value = &by_task[sample->task];

		if (!*value &&
		    !(*value = add_value(table, op_symbolized_task(profile, sample->task), name)))
			return false;
		const struct part empty = { op_group_keys_at(&table->values, *value)->name,
			                    origin_of(profile, sample->stack) };
		const uint32_t id = op_group_keys_add(
			&table->keys, (struct op_group_key){ empty.origin, .number = *value });

		if (!id || (id > table->parts.count && !OP_VECTOR_PUSH(&table->parts, empty)))
			return false;
		table->parts.items[id - 1].samples += sample->samples;
		table->parts.items[id - 1].weight += sample->weight;
		table->value_weights.items[*value - 1] += sample->weight;
	}
	for (uint32_t id = 1; id <= table->parts.count; id++)
		table->parts.items[id - 1].value_weight =
			table->value_weights.items[op_group_keys_at(&table->keys, id)->number - 1];
	return by_task;
}

static int heaviest_first(const void *left, const void *right)
{
	const struct part *a = left;
	const struct part *b = right;

	if (a->value_weight != b->value_weight)
		return a->value_weight < b->value_weight ? 1 : -1;
	if (a->value != b->value)
		return strverscmp(a->value, b->value);
	if (a->weight != b->weight)
		return a->weight < b->weight ? 1 : -1;
	return strcmp(a->origin, b->origin);
}

/* Writes the origins of the value that starts at *at, and moves past it. Returns its samples. */
static uint64_t take_value(const struct table *table, size_t *at, struct op_text *origins)
{
	const struct part *first = &table->parts.items[*at];
	uint64_t samples = 0;
	size_t count = 0;

	origins->size = 0;
	for (; *at < table->parts.count && first[count].value == first->value; ++*at, count++) {
		samples += first[count].samples;
		if (count && count < ORIGINS_SHOWN)
			op_text_char(origins, ',');
		if (count < ORIGINS_SHOWN)
			op_format_name(origins, first[count].origin, " ,");
	}
	if (count > ORIGINS_SHOWN)
		op_text_printf(origins, ",+%zu", count - ORIGINS_SHOWN);
	return samples;
}

bool op_render_field(const struct op_symbolized_profile *profile, const char *name,
                     struct op_text *text)
{
	CLEANUP(table_free) struct table table = { 0 };
	AUTO_TEXT struct op_text origins = { 0 };
	size_t width = strlen("from");
	uint64_t sum = 0;

	if (!add_samples(&table, profile, name))
		return false;
	op_format_heading(text, profile);
	if (!table.parts.count)
		return true;
	if (op_group_keys_find(&table.values, (struct op_group_key){ over_limit }))
		op_text_add(text,
		            "# Over limit: a profile keeps 4096 numbers of a field, and values up "
		            "to half of profile_memory; raise that, write a filter, or read "
		            "buffer.\n");
	qsort(table.parts.items, table.parts.count, sizeof(struct part), heaviest_first);
	for (size_t at = 0; at < table.parts.count;) {
		take_value(&table, &at, &origins);
		width = origins.size <= WIDTH_MAX ? MAX(width, origins.size) : width;
	}
	op_text_printf(text, "# self%%    sum%%  samples  %-*s  %s\n", (int)width, "from", name);
	for (size_t at = 0; at < table.parts.count;) {
		const struct part *first = &table.parts.items[at];
		const uint64_t samples = take_value(&table, &at, &origins);

		sum += first->value_weight;
		op_text_printf(text, "%6.2f%% %6.2f%% %8" PRIu64 "  %-*s  %s\n",
		               op_percent(first->value_weight, profile->total.weight),
		               op_percent(sum, profile->total.weight), samples, (int)width,
		               op_text_string(&origins), *first->value ? first->value : "\\x00");
	}
	return !origins.failed;
}
