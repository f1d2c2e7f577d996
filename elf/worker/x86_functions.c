#include "elf/worker/x86_functions.h"

#include "base/sort.h"

enum {
	ENTRY_DEPTH = 8,       /* the stack holds only the return address */
	BRANCH_STEPS_MAX = 64, /* one that goes further may be a tail call */
};

static bool is_at_entry_depth(const struct op_x86_frames *derived, size_t index)
{
	const struct op_x86_fact *fact = &derived->facts[index];

	return fact->owner && fact->frame.depth == ENTRY_DEPTH &&
	       derived->listing.items[index].effect.action != OP_X86_PADDING;
}

/* Whether the step was taken for a function's first, and its code has borne that out. */
static bool is_entry(const struct op_x86_frames *derived, size_t index)
{
	return is_at_entry_depth(derived, index) && derived->facts[index].owner == index + 1 &&
	       derived->listing.items[index].marks & (OP_X86_ENTRY | OP_X86_LIKELY);
}

/*
 * Returns the step after a function's last. A block that it does not lead to is still its own if
 * it has a frame, lies among its branches or traps, or may be a case of its switch. Any other is a
 * function that is only jumped to.
 */
static size_t end_of(const struct op_x86_frames *derived, size_t start)
{
	const struct op_x86_listing *listing = &derived->listing;
	bool has_switch = false;
	size_t furthest = start;
	size_t end = start + 1;

	for (size_t i = start + 1; i < listing->count; i++) {
		const struct op_x86_step *step = &listing->items[i];
		const uint32_t owner = derived->facts[i].owner;

		has_switch |= step[-1].effect.action == OP_X86_INDIRECT_JUMP;
		if (step[-1].effect.action == OP_X86_BRANCH &&
		    step[-1].target < i + BRANCH_STEPS_MAX)
			furthest = MAX(furthest, step[-1].target);
		if (step[-1].marks & OP_X86_LAST || step->marks & OP_X86_ENTRY ||
		    is_entry(derived, i))
			break;
		/* Only a tail call jumps to the very next instruction. */
		if (is_at_entry_depth(derived, i) &&
		    listing->items[end - 1].effect.action == OP_X86_JUMP &&
		    listing->items[end - 1].target == i)
			break;
		if (i > furthest && step->effect.action != OP_X86_TRAP &&
		    step[-1].effect.action != OP_X86_TRAP && is_at_entry_depth(derived, i) &&
		    op_x86_starts_block(listing, i) && owner != derived->facts[start].owner &&
		    (!has_switch || owner <= start))
			break;
		if (owner && step->effect.action != OP_X86_PADDING)
			end = i + 1;
	}
	return end;
}

bool op_x86_functions_add(struct op_range_list *ranges, const struct op_x86_frames *derived)
{
	const struct op_x86_step *steps = derived->listing.items;
	const size_t known = ranges->count;
	size_t next = 0; /* the first known range that ends after the step */

	for (size_t i = 0; i < derived->listing.count; i++) {
		const uint64_t offset = steps[i].offset;

		while (next < known &&
		       ranges->items[next].offset + ranges->items[next].size <= offset)
			next++;
		const uint64_t limit = next < known ? ranges->items[next].offset : UINT64_MAX;

		if (offset >= limit || !is_at_entry_depth(derived, i) ||
		    !(is_entry(derived, i) || op_x86_starts_block(&derived->listing, i)))
			continue;
		i = end_of(derived, i) - 1;
		const uint64_t end = MIN((uint64_t)steps[i].offset + steps[i].effect.length, limit);

		if (!OP_VECTOR_PUSH(ranges,
		                    (struct op_named_range){ offset, (uint32_t)(end - offset) }))
			return false;
	}
	return ranges->count == known ||
	       op_sort_by_key(ranges->items, ranges->count, sizeof(*ranges->items));
}
