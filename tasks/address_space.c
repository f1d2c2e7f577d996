#include "tasks/address_space.h"

#include <string.h>

struct op_address_space *op_address_space_share(struct op_address_space *space)
{
	if (space)
		space->owners++;
	return space;
}

static void release_vma(struct op_budget *budget, const struct op_vma *vma)
{
	budget->left += vma->weight;
	op_image_put(vma->mapping.image);
}

/* Appends a reference to the part of a VMA from `start` to `end`, if the budget allows. */
static void add_part(struct op_budget *budget, struct op_vma *list, size_t *count,
                     struct op_vma vma, uint64_t start, uint64_t end)
{
	if (start >= end || !vma.mapping.image || !op_budget_take(budget, vma.weight))
		return;
	vma.mapping.offset += start - vma.mapping.start;
	vma.mapping.start = start;
	vma.mapping.end = end;
	op_image_get(vma.mapping.image);
	list[(*count)++] = vma;
}

void op_address_space_drop(struct op_address_space **variable)
{
	struct op_address_space *space = TAKE(*variable);

	if (!space || --space->owners)
		return;
	for (size_t i = 0; i < space->count; i++)
		release_vma(space->budget, op_address_space_at(space, i));
	space->budget->left += sizeof(*space) + (space->count + space->gap) * sizeof(*space->vmas);
	free(space->vmas);
	free(space);
}

static void move_gap(struct op_address_space *space, size_t to)
{
	const size_t from = space->before_gap;

	if (to < from)
		memmove(space->vmas + to + space->gap, space->vmas + to,
		        (from - to) * sizeof(*space->vmas));
	else if (to > from)
		memmove(space->vmas + from, space->vmas + from + space->gap,
		        (to - from) * sizeof(*space->vmas));
	space->before_gap = to;
}

static bool make_room(struct op_address_space *space, size_t wanted)
{
	if (wanted <= space->gap)
		return true;
	const size_t place = space->before_gap;
	const size_t gap = MAX(wanted, space->count / 2 + 4);
	const size_t bytes = (gap - space->gap) * sizeof(*space->vmas);
	struct op_vma *vmas = op_budget_allows(space->budget, bytes)
	                              ? reallocarray(space->vmas, space->count + gap, sizeof(*vmas))
	                              : NULL;

	if (!vmas)
		return false;
	space->budget->left -= bytes;
	space->vmas = vmas;
	move_gap(space, space->count);
	space->gap = gap;
	move_gap(space, place);
	return true;
}

/* Counts the VMAs that have been put at the start of the gap. */
static void fill_gap(struct op_address_space *space, size_t added)
{
	space->before_gap += added;
	space->count += added;
	space->gap -= added;
}

/* Makes `*variable` a space that is not shared. On failure, empties it and returns false. */
static bool own(struct op_address_space **variable, struct op_budget *budget)
{
	if (*variable && (*variable)->owners == 1)
		return true;
	CLEANUP(op_address_space_drop) struct op_address_space *shared = TAKE(*variable);
	struct op_address_space *space =
		op_budget_allows(budget, sizeof(*space)) ? malloc(sizeof(*space)) : NULL;
	size_t copied = 0;

	if (!space)
		return false;
	budget->left -= sizeof(*space);
	*space = (struct op_address_space){ .budget = budget, .owners = 1 };
	*variable = space;
	if (!make_room(space, op_address_space_count(shared) + 1))
		return false;
	for (size_t i = 0; space->vmas && i < op_address_space_count(shared); i++) {
		const struct op_vma *vma = op_address_space_at(shared, i);

		add_part(budget, space->vmas, &copied, *vma, vma->mapping.start, vma->mapping.end);
	}
	fill_gap(space, copied);
	return true;
}

size_t op_address_space_below(const struct op_address_space *space, uint64_t address)
{
	size_t low = 0;

	for (size_t high = op_address_space_count(space); low < high;) {
		const size_t middle = low + (high - low) / 2;

		if (op_address_space_at(space, middle)->mapping.start > address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void op_address_space_map(struct op_address_space **variable, struct op_budget *budget,
                          struct op_vma vma)
{
	const uint64_t start = vma.mapping.start;
	const uint64_t end = vma.mapping.end;

	if (start >= end || !own(variable, budget)) {
		op_image_put(vma.mapping.image);
		return;
	}
	struct op_address_space *space = *variable;
	const size_t first = op_address_space_below(space, end - 1);
	struct op_vma pieces[3];
	size_t count = 0;
	struct op_vma highest = { 0 };
	struct op_vma lowest = { 0 };
	size_t after = first;

	for (; after < space->count && op_address_space_at(space, after)->mapping.end > start;
	     after++)
		lowest = *op_address_space_at(space, after);
	if (after > first)
		highest = *op_address_space_at(space, first);
	vma.may_be_copy =
		vma.anonymous && (lowest.may_be_copy || (lowest.executable && !lowest.anonymous));
	add_part(budget, pieces, &count, highest, end, highest.mapping.end);
	add_part(budget, pieces, &count, vma, start, end);
	add_part(budget, pieces, &count, lowest, lowest.mapping.start, start);
	op_image_put(vma.mapping.image);
	for (size_t i = first; i < after; i++)
		release_vma(budget, op_address_space_at(space, i));
	space->last_found = NULL;
	/* A gap that followed two ranges, mapped in turn, would move all that lies between. */
	if (count == after - first) {
		for (size_t i = 0; i < count; i++)
			*op_address_space_at(space, first + i) = pieces[i];
		return;
	}
	move_gap(space, first);
	space->count -= after - first;
	space->gap += after - first;
	while (!make_room(space, count))
		release_vma(budget, &pieces[--count]);
	if (count)
		memcpy(space->vmas + first, pieces, count * sizeof(*pieces));
	fill_gap(space, count);
}
