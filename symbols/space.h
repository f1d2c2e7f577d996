/* What is mapped where in one address space. Processes share one from a fork until they change it.
 */
#pragma once

#include "base/vector.h"
#include "symbols/image.h"

struct op_region {
	struct op_mapping mapping; /* owns its image */
	uint32_t checked; /* the tasks' epoch at which its image was last found to be the one to
	                     keep */
	uint16_t weight;  /* bytes charged for its image, unless that is known to be shared */
	bool executable;
	bool anonymous; /* code in it is named from the process's own map file */
	bool borrowed;  /* its claim was made for another process, which may have gone */
	bool retried;
};

struct op_space {
	/* Disjoint, the highest first: the kernel hands out addresses downwards. */
	OP_VECTOR(struct op_region) regions;
	struct op_budget *budget;
	size_t last_found;
	uint32_t owners;
};

/* Bytes that a run's tasks may still take. */
struct op_budget {
	size_t left;
};

static inline bool op_budget_take(struct op_budget *budget, size_t bytes)
{
	if (bytes > budget->left)
		return false;
	budget->left -= bytes;
	return true;
}

/* A NULL space is an empty one. */
struct op_space *op_space_share(struct op_space *space);
void op_space_drop(struct op_space **space);

/*
 * Replaces whatever lies in the region's range. Takes over its image; with none, the range is left
 * empty. When memory runs short, more is forgotten, but nothing stale stays.
 */
void op_space_map(struct op_space **space, struct op_budget *budget, struct op_region region);

/* The index of the highest region that starts at or below `address`; the count if there is none. */
size_t op_space_below(const struct op_space *space, uint64_t address);

static inline bool op_region_has(const struct op_region *region, uint64_t address)
{
	return address - region->mapping.start < region->mapping.end - region->mapping.start;
}

static inline struct op_region *op_space_find(struct op_space *space, uint64_t address)
{
	if (!space)
		return NULL;
	struct op_region *regions = space->regions.items;
	size_t at = space->last_found;

	if (at < space->regions.count && op_region_has(&regions[at], address))
		return &regions[at];
	at = op_space_below(space, address);
	if (at == space->regions.count || !op_region_has(&regions[at], address))
		return NULL;
	space->last_found = at;
	return &regions[at];
}
