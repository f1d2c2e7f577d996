/*
 * Keeps one copy of answers that are equal. Each container of an image has its own overlay, so its
 * programs are other files, which nothing but their indexes proves to be the same.
 */
#pragma once

#include "base/util.h"

/* A read-only mapping that nothing can change any more. What it holds is not to be trusted. */
struct op_answer {
	const uint8_t *bytes;
	size_t size;
	struct op_pooled *pooled; /* which owns the mapping; NULL if this does */
};

#define AUTO_ANSWER CLEANUP(op_answer_free)

void op_answer_free(struct op_answer *answer);

/* Any thread may use it. */
struct op_answer_pool;

/* Returns NULL when out of memory. */
struct op_answer_pool *op_answer_pool_new(void);
/* Takes NULL. Its answers may outlive it. */
void op_answer_pool_put(struct op_answer_pool *pool);
/* Exchanges the mapping for an equal one, if the pool has that; or else adds it. */
void op_answer_pool_share(struct op_answer_pool *pool, struct op_answer *answer);
