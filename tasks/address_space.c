#include "tasks/address_space.h"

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
	for (size_t i = 0; i < space->count; i++)
		let_go(space->budget, op_space_at(space, i));
	space->budget->left +=
		sizeof(*space) + (space->count + space->gap) * sizeof(*space->regions);
	free(space->regions);
	free(space);
}

static void move_gap(struct op_space *space, size_t to)
{
	const size_t from = space->before_gap;

	if (to < from)
		memmove(space->regions + to + space->gap, space->regions + to,
		        (from - to) * sizeof(*space->regions));
	else if (to > from)
		memmove(space->regions + from, space->regions + from + space->gap,
		        (to - from) * sizeof(*space->regions));
	space->before_gap = to;
}

static bool make_room(struct op_space *space, size_t wanted)
{
	if (wanted <= space->gap)
		return true;
	const size_t place = space->before_gap;
	const size_t gap = MAX(wanted, space->count / 2 + 4);
	const size_t bytes = (gap - space->gap) * sizeof(*space->regions);
	struct op_region *regions =
		op_budget_allows(space->budget, bytes)
			? reallocarray(space->regions, space->count + gap, sizeof(*regions))
			: NULL;

	if (!regions)
		return false;
	space->budget->left -= bytes;
	space->regions = regions;
	move_gap(space, space->count);
	space->gap = gap;
	move_gap(space, place);
	return true;
}

/* Counts the regions that have been put at the start of the gap. */
static void fill_gap(struct op_space *space, size_t added)
{
	space->before_gap += added;
	space->count += added;
	space->gap -= added;
}

/* Makes `*variable` a space that is not shared. If it cannot, it leaves it empty and gives false.
 */
static bool own(struct op_space **variable, struct op_budget *budget)
{
	if (*variable && (*variable)->owners == 1)
		return true;
	CLEANUP(op_space_drop) struct op_space *shared = TAKE(*variable);
	struct op_space *space =
		op_budget_allows(budget, sizeof(*space)) ? malloc(sizeof(*space)) : NULL;
	size_t copied = 0;

	if (!space)
		return false;
	budget->left -= sizeof(*space);
	*space = (struct op_space){ .budget = budget, .owners = 1 };
	*variable = space;
	if (!make_room(space, op_space_count(shared) + 1))
		return false;
	for (size_t i = 0; space->regions && i < op_space_count(shared); i++) {
		const struct op_region *region = op_space_at(shared, i);

		add_part(budget, space->regions, &copied, *region, region->mapping.start,
		         region->mapping.end);
	}
	fill_gap(space, copied);
	return true;
}

size_t op_space_below(const struct op_space *space, uint64_t address)
{
	size_t low = 0;

	for (size_t high = op_space_count(space); low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (op_space_at(space, middle)->mapping.start > address)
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
	const size_t first = op_space_below(space, end - 1);
	struct op_region pieces[3];
	size_t count = 0;
	struct op_region highest = { 0 };
	struct op_region lowest = { 0 };
	size_t after = first;

	for (; after < space->count && op_space_at(space, after)->mapping.end > start; after++)
		lowest = *op_space_at(space, after);
	if (after > first)
		highest = *op_space_at(space, first);
	add_part(budget, pieces, &count, highest, end, highest.mapping.end);
	add_part(budget, pieces, &count, region, start, end);
	add_part(budget, pieces, &count, lowest, lowest.mapping.start, start);
	op_image_put(region.mapping.image);
	for (size_t i = first; i < after; i++)
		let_go(budget, op_space_at(space, i));
	space->last_found = NULL;
	move_gap(space, first);
	space->count -= after - first;
	space->gap += after - first;
	while (!make_room(space, count))
		let_go(budget, &pieces[--count]);
	if (count)
		memcpy(space->regions + first, pieces, count * sizeof(*pieces));
	fill_gap(space, count);
}
