/*
 * Walks a profile as a tree of thread names and functions, in order of name. It sorts the samples
 * one level at a time and builds no nodes, so it needs memory for the samples alone.
 */
#pragma once

#include "report/group_keys.h"

struct op_call_tree_node {
	uint32_t key;
	uint32_t depth; /* 0 is a thread's name */
	uint64_t samples;
	uint64_t weight;
	uint64_t self_samples;
	uint64_t self_weight;
};

struct op_call_tree {
	op_frame_key *frame_key;
	uint64_t thread_number; /* the `number` of a thread name's key */
	/* Parents come before their children. Returns whether to visit the children. */
	bool (*visit)(struct op_call_tree *tree, const struct op_call_tree_node *node);
	struct op_group_keys keys; /* complete by the first visit; the caller frees them */
};

/* False when out of memory. */
bool op_call_tree_walk(struct op_call_tree *tree, const struct op_symbolized_profile *profile);
