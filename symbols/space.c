#include "symbols/space.h"

#include <string.h>

struct op_space *op_space_share(struct op_space *space)
{
	if (space)
		space->owners++;
	return space;
}

static void let_go(struct op_budget *budget, const struct op_region *region)
{
	budget->left += region->weight;
	op_image_put(region->mapping.image);
}

/* Appends a reference to the part of a region from `start` to `end`, if the budget allows. */
static void add_part(struct op_budget *budget, struct op_region *list, size_t *count,
                     struct op_region region, uint64_t start, uint64_t end)
{
	if (start >= end || !region.mapping.image || !op_budget_take(budget, region.weight))
		return;
	region.mapping.offset += start - region.mapping.start;
	region.mapping.start = start;
	region.mapping.end = end;
	op_image_get(region.mapping.image);
	list[(*count)++] = region;
}

void op_space_drop(struct op_space **variable)
{
	struct op_space *space = TAKE(*variable);

	if (!space || --space->owners)
		return;
	for (size_t i = 0; i < space->regions.count; i++)
		let_go(space->budget, &space->regions.items[i]);
	space->budget->left += sizeof(*space) + space->regions.capacity * sizeof(struct op_region);
	free(space->regions.items);
	free(space);
}

static bool reserve(struct op_space *space, size_t wanted)
{
	const size_t before = space->regions.capacity;

	if (wanted <= before)
		return true;
	const size_t capacity = MAX(wanted, before + before / 2 + 4);
	const size_t bytes = (capacity - before) * sizeof(struct op_region);
	struct op_region *items =
		bytes <= space->budget->left
			? reallocarray(space->regions.items, capacity, sizeof(*items))
			: NULL;

	if (!items)
		return false;
	space->budget->left -= bytes;
	space->regions.items = items;
	space->regions.capacity = capacity;
	return true;
}

/* Makes `*variable` a space that is not shared. If it cannot, it leaves it empty and gives false.
 */
static bool own(struct op_space **variable, struct op_budget *budget)
{
	if (*variable && (*variable)->owners == 1)
		return true;
	CLEANUP(op_space_drop) struct op_space *shared = TAKE(*variable);
	struct op_space *space = sizeof(*space) <= budget->left ? malloc(sizeof(*space)) : NULL;

	if (!space)
		return false;
	budget->left -= sizeof(*space);
	*space = (struct op_space){ .budget = budget, .owners = 1 };
	*variable = space;
	if (shared && !reserve(space, shared->regions.count))
		return false;
	for (size_t i = 0; shared && i < shared->regions.count; i++) {
		const struct op_region *region = &shared->regions.items[i];

		add_part(budget, space->regions.items, &space->regions.count, *region,
		         region->mapping.start, region->mapping.end);
	}
	return true;
}

size_t op_space_below(const struct op_space *space, uint64_t address)
{
	size_t low = 0;

	for (size_t high = space->regions.count; low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (space->regions.items[middle].mapping.start > address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void op_space_map(struct op_space **variable, struct op_budget *budget, struct op_region region)
{
	const uint64_t start = region.mapping.start;
	const uint64_t end = region.mapping.end;

	if (start >= end || !own(variable, budget)) {
		op_image_put(region.mapping.image);
		return;
	}
	struct op_space *space = *variable;
	const struct op_region *old = space->regions.items;
	const size_t first = op_space_below(space, end - 1);
	size_t after = first;
	struct op_region pieces[3];
	size_t count = 0;

	while (after < space->regions.count && old[after].mapping.end > start)
		after++;
	if (after > first)
		add_part(budget, pieces, &count, old[first], end, old[first].mapping.end);
	add_part(budget, pieces, &count, region, start, end);
	op_image_put(region.mapping.image);
	if (after > first)
		add_part(budget, pieces, &count, old[after - 1], old[after - 1].mapping.start,
		         start);
	const size_t kept = space->regions.count - (after - first);

	while (!reserve(space, kept + count) && count)
		let_go(budget, &pieces[--count]);
	struct op_region *regions = space->regions.items;

	if (!regions)
		return;
	for (size_t i = first; i < after; i++)
		let_go(budget, &regions[i]);
	memmove(regions + first + count, regions + after,
	        (space->regions.count - after) * sizeof(*regions));
	memcpy(regions + first, pieces, count * sizeof(*regions));
	space->regions.count = kept + count;
}
