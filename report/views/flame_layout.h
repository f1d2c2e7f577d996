/* The boxes of a flame graph, capped in number, in the order of a walk from the root. */
#pragma once

#include "report/group_keys.h"

/* The `number` of a box's key. */
enum op_flame_kind {
	OP_FLAME_USER,
	OP_FLAME_KERNEL,
	OP_FLAME_JIT,
	OP_FLAME_RUNNABLE, /* these two are the markers on top of waits */
	OP_FLAME_BLOCKED,
	OP_FLAME_OTHER, /* thread names, and markers such as [cut] */
};

enum {
	/* The key of neighbours that were merged because they are too narrow. */
	OP_FLAME_NARROW = 0,
	OP_FLAMES_MAX = 1 << 20,
};

/* Children lie side by side from their parent's left edge. */
struct op_flame {
	uint32_t key;
	uint32_t depth; /* 0 is a thread's name */
	uint64_t samples;
	uint64_t weight;
};

struct op_flames {
	OP_VECTOR(struct op_flame) boxes;
	struct op_group_keys keys;
	uint64_t min; /* lighter boxes have been merged */
};

#define AUTO_FLAMES CLEANUP(op_flames_free)

/* False when out of memory; `flames` starts from { 0 }, and is to be freed either way. */
bool op_flames_make(struct op_flames *flames, const struct op_symbolized_profile *profile);
/* Merges boxes lighter than `min`, and then ever heavier ones until at most `max` are left. */
void op_flames_prune(struct op_flames *flames, uint64_t min, size_t max);
void op_flames_free(struct op_flames *flames);
