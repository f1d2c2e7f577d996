/*
 * Divides an op_symbolizer's memory and pins among the owners of the files, so that one user's
 * programs cannot take everyone's names. All of these but op_quota_id need the symbolizer's lock.
 */
#pragma once

#include "symbols/internal.h"

enum op_quota_kind {
	OP_QUOTA_ELF,
	OP_QUOTA_PERF_MAP,
};

/* What one owner holds. It is freed when that is nothing. */
struct op_quota {
	uint64_t id;
	size_t bytes;
	size_t pin_count;
	TAILQ_HEAD(, op_pin) pins; /* the longest unused first */
};

/* Root's files are told apart by filesystem, since each container's root is another party. */
static inline uint64_t op_quota_id(enum op_quota_kind kind, uint32_t owner, uint64_t device)
{
	return (owner ? (uint64_t)owner << 1 : device << 1 | 1) << 1 | kind;
}

/* Finds or makes it; NULL when out of memory. The caller adds to it, or calls op_quota_trim. */
struct op_quota *op_quota_get(struct op_symbolizer *symbolizer, uint64_t id);
/* Frees it if it holds nothing. */
void op_quota_trim(struct op_symbolizer *symbolizer, struct op_quota *quota);

/* Returns how many more bytes the owner may have. No owner gets more than then remains free. */
size_t op_quota_room(const struct op_symbolizer *symbolizer, uint64_t id);
/* Returns false, and charges nothing, if there is no room. */
bool op_quota_charge(struct op_symbolizer *symbolizer, uint64_t id, size_t bytes);
void op_quota_uncharge(struct op_symbolizer *symbolizer, uint64_t id, size_t bytes);

/* Returns the owner with the most pins, or NULL if none is kept. */
struct op_quota *op_quota_with_max_pins(const struct op_symbolizer *symbolizer);
