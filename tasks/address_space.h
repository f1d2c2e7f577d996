/* The VMAs of one address space. After a fork, processes share it until one changes it. */
#pragma once

#include "symbols/image.h"

struct op_vma {
	struct op_mapping mapping; /* owns its image */
	uint32_t checked;          /* the tasks' epoch at which op_vma_resolve last finished */
	uint16_t weight; /* bytes charged for its image, unless that is known to be shared */
	bool executable;
	bool anonymous; /* code in it is named from the process's perf map */
	bool borrowed;  /* its image was opened through another process, which may have exited */
	bool retried;
	bool may_be_copy; /* it is anonymous, and has taken the place of a file's code */
};

struct op_address_space {
	/*
	 * Disjoint, the highest first. The spare room lies where the last change was, as the next
	 * is mostly beside it.
	 */
	struct op_vma *vmas;
	size_t count;
	size_t before_gap;
	size_t gap;
	struct op_vma *last_found; /* or NULL */
	struct op_budget *budget;
	uint32_t owners;
};

/* Bytes that a run's tasks may still take. */
struct op_budget {
	size_t left;
	uint64_t refusals; /* of things that did not fit */
};

static inline bool op_budget_allows(struct op_budget *budget, size_t bytes)
{
	budget->refusals += bytes > budget->left;
	return bytes <= budget->left;
}

static inline bool op_budget_take(struct op_budget *budget, size_t bytes)
{
	if (!op_budget_allows(budget, bytes))
		return false;
	budget->left -= bytes;
	return true;
}

/* A NULL space is an empty one. */
struct op_address_space *op_address_space_share(struct op_address_space *space);
void op_address_space_drop(struct op_address_space **variable);

/*
 * Replaces whatever lies in the VMA's range. Takes over its image; with none, the range is left
 * empty. When memory runs short, more is forgotten, but nothing stale stays.
 */
void op_address_space_map(struct op_address_space **variable, struct op_budget *budget,
                          struct op_vma vma);

static inline size_t op_address_space_count(const struct op_address_space *space)
{
	return space ? space->count : 0;
}

static inline struct op_vma *op_address_space_at(const struct op_address_space *space, size_t index)
{
	return &space->vmas[index < space->before_gap ? index : index + space->gap];
}

/* Returns the index of the highest VMA that starts at or below `address`, or else the count. */
size_t op_address_space_below(const struct op_address_space *space, uint64_t address);

static inline bool op_vma_has(const struct op_vma *vma, uint64_t address)
{
	return address - vma->mapping.start < vma->mapping.end - vma->mapping.start;
}

static inline struct op_vma *op_address_space_find(struct op_address_space *space, uint64_t address)
{
	if (!space)
		return NULL;
	if (space->last_found && op_vma_has(space->last_found, address))
		return space->last_found;
	const size_t at = op_address_space_below(space, address);

	if (at == space->count || !op_vma_has(op_address_space_at(space, at), address))
		return NULL;
	return space->last_found = op_address_space_at(space, at);
}
