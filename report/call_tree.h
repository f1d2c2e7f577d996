/*
 * Walks a profile as a tree of thread names and functions, in order of name. It sorts the rows one
 * level at a time and builds no nodes, so it needs memory for the rows alone.
 */
#pragma once

#include "report/symbolized.h"

struct op_tree_node {
	uint32_t label;
	uint32_t depth; /* 0 is a thread's name */
	uint64_t samples;
	uint64_t weight;
	uint64_t self_samples;
	uint64_t self_weight;
};

struct op_tree {
	op_frame_label *frame_label;
	uint64_t thread_number; /* the `number` of a thread name's label */
	/* Parents come before their children. Gives whether to go on to those. */
	bool (*visit)(struct op_tree *tree, const struct op_tree_node *node);
	struct op_labels labels; /* complete by the first visit; the caller frees them */
};

/* False when out of memory. */
bool op_tree_walk(struct op_tree *tree, const struct op_digest *digest);
