/* Finds what a profile's stacks lack, and why. */
#include "profile/builder.h"

static bool add_gap(struct builder *builder, enum op_gap_kind kind, enum op_cause cause,
                    const struct op_image *image, uint64_t weight)
{
	const bool is_file = image && op_image_kind(image) == OP_IMAGE_FILE;
	const char *path =
		op_symbolized_add_string(builder->result, is_file ? op_image_path(image) : "");

	return path && op_gaps_add(&builder->result->gaps, kind, cause, path, weight);
}

/* A wait whose stack was taken ends in the kernel. Returns why this one's was not, if so. */
static enum op_cause why_stackless(const struct builder *builder, struct op_stack stack)
{
	const struct op_stack_store *store = builder->sums.store;

	if (!op_unit_has_waits(op_symbolized_counter(builder->result)->unit))
		return OP_CAUSE_NONE;
	const bool has_state = stack.count > 1 &&
	                       op_role_is_state(op_stack_store_frame(store, stack.frames[0])->role);
	const struct op_frame *leaf = op_stack_store_frame(store, stack.frames[has_state]);

	return leaf->role == OP_FRAME_UNKNOWN ? leaf->cause : OP_CAUSE_NONE;
}

/* The cause of a cut was met in the last frame before it, unless it is the size of the stack. */
static const struct op_image *image_of_cut(const struct op_stack_store *store,
                                           struct op_stack stack, enum op_cause cause)
{
	switch (cause) {
	case OP_CAUSE_DEPTH:
	case OP_CAUSE_DEPTH_MAX:
	case OP_CAUSE_COPY_ENDED:
	case OP_CAUSE_COPY_SHORT:
	case OP_CAUSE_COPY_NO_ROOM:
	case OP_CAUSE_MAX_STACK:
	case OP_CAUSE_SIGNAL_IN_CHAIN:
	case OP_CAUSE_SIGNAL_STACK:
	case OP_CAUSE_NO_CALLERS:
	case OP_CAUSE_RECORDED_CUT:
	case OP_CAUSE_WAIT_NOT_DRAWN:
		return NULL;
	default:
		return stack.count > 1
		               ? op_stack_store_frame(store, stack.frames[stack.count - 2])->image
		               : NULL;
	}
}

/*
 * A stack counts once, for its innermost unknown caller. A cut's own note stands for the frame at
 * which it was made, and for others with its cause.
 */
static bool add_caller_gap(struct builder *builder, struct op_stack stack, uint64_t weight)
{
	const struct op_stack_store *store = builder->sums.store;
	const struct op_frame *root = op_stack_store_frame(store, stack.frames[stack.count - 1]);
	const bool is_cut = root->role == OP_FRAME_CUT;

	for (uint32_t i = 1; i + 2 * is_cut < stack.count; i++) {
		const struct op_frame *frame = op_stack_store_frame(store, stack.frames[i]);
		const struct op_frame *callee = op_stack_store_frame(store, stack.frames[i - 1]);

		if (frame->role != OP_FRAME_UNKNOWN || (is_cut && frame->cause == root->cause))
			continue;
		return add_gap(builder, OP_GAP_NO_CALLER, frame->cause,
		               frame->cause == OP_CAUSE_NO_FRAME_POINTER ? callee->image : NULL,
		               weight);
	}
	return true;
}

bool op_builder_add_stack_gap(struct builder *builder, struct op_stack stack, uint64_t weight)
{
	const struct op_stack_store *store = builder->sums.store;
	const struct op_frame *root = op_stack_store_frame(store, stack.frames[stack.count - 1]);
	const enum op_cause stackless = why_stackless(builder, stack);

	if (stackless)
		return add_gap(builder, OP_GAP_NO_STACK, stackless, NULL, weight);
	if (root->role == OP_FRAME_CUT && !add_gap(builder, OP_GAP_CUT, root->cause,
	                                           image_of_cut(store, stack, root->cause), weight))
		return false;
	return add_caller_gap(builder, stack, weight);
}

/* Returns OP_CAUSE_NONE if it has one. */
static enum op_cause why_no_line(const struct op_frame *frame, const struct op_name *name)
{
	if (frame->image && op_image_kind(frame->image) == OP_IMAGE_RUNTIME)
		return op_name_location(name, 0)->line ? OP_CAUSE_NONE : OP_CAUSE_RUNTIME_NO_LINE;
	if (op_name_location(name, 0)->file)
		return OP_CAUSE_NONE;
	if (frame->role == OP_FRAME_UNKNOWN)
		return name->cause;
	if (!frame->image || op_image_kind(frame->image) != OP_IMAGE_FILE)
		return OP_CAUSE_LINES_UNSUPPORTED;
	return name->line_cause ?: OP_CAUSE_NO_LINE_TABLE;
}

/* Callers count too, since their totals are merged as well. */
static bool add_scope_gap(struct builder *builder, struct op_stack stack, uint64_t weight)
{
	for (uint32_t i = 0; builder->inline_frames && i < stack.count; i++) {
		const uint32_t index = op_frame_table_index(&builder->table, stack.frames[i]);

		if (builder->table.names.items[index].lacks_scope)
			return add_gap(builder, OP_GAP_NO_SCOPE, OP_CAUSE_ONLY_LINE_TABLES,
			               builder->table.frames.items[index].image, weight);
	}
	return true;
}

/* JIT code that no map names. As a leaf, it has the note on names. */
static bool add_unnamed_caller_gap(struct builder *builder, struct op_stack stack, uint64_t weight)
{
	for (uint32_t i = 0; builder->detail != OP_SYMBOLIZED_GAPS && i < stack.count; i++) {
		if (op_stack_store_frame(builder->sums.store, stack.frames[i])->type !=
		    OP_FRAME_TYPE_JIT)
			continue;
		const uint32_t index = op_frame_table_index(&builder->table, stack.frames[i]);
		const struct op_name *name = &builder->table.names.items[index];

		if (name->quality == OP_NAME_UNKNOWN &&
		    builder->table.frames.items[index].role != OP_FRAME_UNKNOWN)
			return !i || add_gap(builder, OP_GAP_NO_CALLER, name->cause, NULL, weight);
	}
	return true;
}

bool op_builder_add_leaf_gaps(struct builder *builder, struct op_stack stack, uint64_t weight)
{
	const uint32_t index = op_frame_table_index(&builder->table, stack.frames[0]);
	const struct op_frame *leaf = &builder->table.frames.items[index];
	const struct op_name *name = &builder->table.names.items[index];

	if (!add_scope_gap(builder, stack, weight) ||
	    !add_unnamed_caller_gap(builder, stack, weight))
		return false;
	if (leaf->role == OP_FRAME_OVER_LIMIT || op_role_is_state(leaf->role) ||
	    why_stackless(builder, stack))
		return true;
	if (builder->detail == OP_SYMBOLIZED_LINES && why_no_line(leaf, name) &&
	    !add_gap(builder, OP_GAP_NO_LINE, why_no_line(leaf, name), leaf->image, weight))
		return false;
	if (builder->inline_frames && name->line_cause && name->quality == OP_NAME_SYMBOL &&
	    leaf->image && op_image_kind(leaf->image) == OP_IMAGE_FILE &&
	    !add_gap(builder, OP_GAP_NO_INLINING, name->line_cause, leaf->image, weight))
		return false;
	return name->quality == OP_NAME_SYMBOL ||
	       add_gap(builder, OP_GAP_UNNAMED, name->cause, leaf->image, weight);
}
