/* The state of op_profile_symbolize, shared with the finding of gaps. */
#pragma once

#include "profile/frame_table.h"
#include "profile/symbolize.h"

struct builder {
	struct op_symbolized_profile *result;
	enum op_symbolized_detail detail;
	bool inline_frames;
	struct op_sums sums;
	const struct op_profile *profile;
	uint32_t extras;
	struct op_frame_table table;
	/* From the ids of the store to those of the result. */
	struct op_id_map locations;
	struct op_id_map stacks;
	struct op_id_map tasks;
	struct op_map commands; /* from a command line to its text in the result */
	OP_VECTOR(struct op_symbolized_line) lines; /* of the location being added */
	/* Neighbouring frames are mostly of one image. */
	const struct op_image *last_image;
	uint32_t last_mapping;
};

/* These return false if memory runs out. */
bool op_builder_add_stack_gap(struct builder *builder, struct op_stack stack, uint64_t weight);
bool op_builder_add_leaf_gaps(struct builder *builder, struct op_stack stack, uint64_t weight);
