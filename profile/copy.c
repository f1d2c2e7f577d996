#include "profile/copy.h"

#include "base/id_map.h"

struct copier {
	struct op_symbolized_profile *into;
	const struct op_symbolized_profile *from;
	/* From the ids of `from` to those of `into`. */
	struct op_id_map locations;
	struct op_id_map stacks;
	struct op_id_map tasks;
	OP_VECTOR(struct op_symbolized_line) lines; /* of the location being copied */
};

static void copier_free(struct copier *copier)
{
	op_id_map_free(&copier->locations);
	op_id_map_free(&copier->stacks);
	op_id_map_free(&copier->tasks);
	free(copier->lines.items);
}

static bool copy_string(struct op_symbolized_profile *into, const char **string)
{
	return !*string || (*string = op_symbolized_add_string(into, *string));
}

bool op_symbolized_copy_heading(struct op_symbolized_profile *into,
                                const struct op_symbolized_profile *from)
{
	*into = (struct op_symbolized_profile){
		.stats = from->stats,
		.counter_number = from->counter_number,
		.slice_ns = from->slice_ns,
		.lacks_data_addresses = from->lacks_data_addresses,
		.has_unplaced_branches = from->has_unplaced_branches,
		.gaps.over_limit = from->gaps.over_limit,
		.gaps.over_limit_samples = from->gaps.over_limit_samples,
		.narrowed_to = from->narrowed_to,
		.whole = from->whole,
		.from_ns = from->from_ns,
		.to_ns = from->to_ns,
		.why_empty = from->why_empty,
		.is_saved = from->is_saved,
		.lacks_period = from->lacks_period,
		.saved_modes = from->saved_modes,
		.saved_unit = from->saved_unit,
	};
	for (size_t i = 0; i < from->gaps.list.count; i++) {
		struct op_gap gap = from->gaps.list.items[i];

		if (!copy_string(into, &gap.path) || !OP_VECTOR_PUSH(&into->gaps.list, gap))
			return false;
	}
	for (size_t i = 0; i < from->notes.count; i++)
		if (!op_symbolized_add_note(into, from->notes.items[i]))
			return false;
	return copy_string(into, &into->narrowed_to) && copy_string(into, &into->why_empty) &&
	       copy_string(into, &into->saved_unit);
}

static uint32_t copy_mapping(struct copier *copier, uint32_t id)
{
	return op_symbolized_add_mapping(copier->into, *op_symbolized_mapping(copier->from, id));
}

static uint32_t copy_location(struct copier *copier, uint32_t id)
{
	uint32_t *known = op_id_map_at(&copier->locations, id);

	if (!known || *known)
		return known ? *known : 0;
	const struct op_symbolized_location *location = op_symbolized_location(copier->from, id);

	if (!OP_VECTOR_RESERVE(&copier->lines, location->line_count) || !copier->lines.items)
		return 0;
	for (uint32_t i = 0; i < location->line_count; i++) {
		struct op_symbolized_line *line = &copier->lines.items[i];

		*line = copier->from->lines.items[location->first_line + i];
		line->function = op_symbolized_add_function(
			copier->into, *op_symbolized_function(copier->from, line->function));
	}
	*known = op_symbolized_add_location(copier->into, copy_mapping(copier, location->mapping),
	                                    location->address, copier->lines.items,
	                                    location->line_count);
	return *known;
}

static uint32_t copy_stack(struct copier *copier, uint32_t id)
{
	uint32_t *known = op_id_map_at(&copier->stacks, id);

	if (!known || *known)
		return known ? *known : 0;
	const struct op_symbolized_stack stack = op_symbolized_stack(copier->from, id);
	uint32_t locations[OP_SYMBOLIZED_MAX_DEPTH];

	for (uint32_t i = 0; i < stack.count; i++)
		locations[i] = copy_location(copier, stack.locations[i]);
	*known = op_symbolized_add_stack(copier->into, locations, stack.count);
	return *known;
}

static uint32_t copy_task(struct copier *copier, uint32_t id)
{
	uint32_t *known = op_id_map_at(&copier->tasks, id);

	if (!known || *known)
		return known ? *known : 0;
	struct op_symbolized_task task = *op_symbolized_task(copier->from, id);

	if (task.exe && !(task.exe = copy_mapping(copier, task.exe)))
		return 0;
	*known = op_symbolized_add_task(copier->into, task);
	return *known;
}

static uint32_t copy_extra(struct copier *copier, struct op_symbolized_extra extra)
{
	if (extra.branch && !(extra.branch = copy_stack(copier, extra.branch)))
		return 0;
	return op_symbolized_add_extra(copier->into, &extra);
}

bool op_symbolized_copy_samples(struct op_symbolized_profile *into,
                                const struct op_symbolized_profile *from, op_sample_filter *filter,
                                void *context)
{
	CLEANUP(copier_free) struct copier copier = { into, from };

	for (size_t i = 0; i < from->samples.count; i++) {
		struct op_symbolized_sample sample = from->samples.items[i];

		if (filter && !filter(context, &sample))
			continue;
		if (sample.stack && !(sample.stack = copy_stack(&copier, sample.stack)))
			return false;
		if (sample.extra &&
		    !(sample.extra = copy_extra(&copier, *op_symbolized_extra_of(from, &sample))))
			return false;
		sample.task = copy_task(&copier, sample.task);
		if (!op_symbolized_add_sample(into, &sample))
			return false;
	}
	for (size_t i = 0; i < from->accesses.count; i++) {
		struct op_symbolized_access access = from->accesses.items[i];

		access.location = copy_location(&copier, access.location);
		if (!op_symbolized_add_access(into, &access))
			return false;
	}
	return true;
}
