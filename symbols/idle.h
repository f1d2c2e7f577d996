/*
 * What nothing uses now but the next run may, within limits on memory and age. It has no owner's
 * quota, and gives way to whatever has. All but op_idle_age need the symbolizer's lock.
 */
#pragma once

#include "symbols/internal.h"

/* Embedded in what is kept. */
struct op_idle {
	TAILQ_ENTRY(op_idle) link;
	uint64_t key;
	size_t bytes;
	uint64_t since;
	void (*free)(struct op_idle *idle); /* called under the lock */
};

/* Takes it over, and may free it at once. It replaces another with its key. */
void op_idle_add(struct op_symbolizer *symbolizer, struct op_idle *idle);
/* Hands back the one with this key, or NULL. */
struct op_idle *op_idle_take(struct op_symbolizer *symbolizer, uint64_t key);
/* Frees the oldest until the rest are within the limits. */
void op_idle_trim(struct op_symbolizer *symbolizer);
void op_idle_free_all(struct op_symbolizer *symbolizer);
/* For the work queue's alarm. */
void op_idle_age(struct op_symbolizer *symbolizer);
