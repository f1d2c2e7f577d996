/* The boxes of a flame graph, capped in number, in the order of a walk from the root. */
#pragma once

#include "report/symbolized.h"

/* The `number` of a box's label. */
enum op_flame_kind {
	OP_FLAME_USER,
	OP_FLAME_KERNEL,
	OP_FLAME_JIT,
	OP_FLAME_OTHER, /* thread names, and markers such as [cut] */
};

enum {
	/* The label of neighbours that were merged because they are too narrow. */
	OP_FLAME_NARROW = 0,
	OP_FLAMES_MAX = 1 << 20,
};

/* Children lie side by side from their parent's left edge. */
struct op_flame {
	uint32_t label;
	uint32_t depth; /* 0 is a thread's name */
	uint64_t samples;
	uint64_t weight;
};

struct op_flames {
	OP_VECTOR(struct op_flame) boxes;
	struct op_labels labels;
	uint64_t least; /* lighter boxes have been merged */
};

#define AUTO_FLAMES CLEANUP(op_flames_free)

/* False when out of memory; `flames` starts from { 0 }, and is to be freed either way. */
bool op_flames_make(struct op_flames *flames, const struct op_digest *digest);
/* Merges boxes lighter than `least`, and then ever heavier ones until at most `most` are left. */
void op_flames_prune(struct op_flames *flames, uint64_t least, size_t most);
void op_flames_free(struct op_flames *flames);
