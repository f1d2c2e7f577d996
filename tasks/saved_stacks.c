#include "tasks/saved_stacks.h"

#include "symbols/saved_image.h"

static struct op_image *image_of(struct op_saved_stacks *saved, uint32_t id)
{
	struct op_image *image = op_map_get(&saved->images, id);

	if (!image && (image = op_saved_image_new(saved->symbolizer, saved->names, id)) &&
	    !op_map_put(&saved->images, id, image))
		op_image_put(TAKE(image));
	return image;
}

static struct op_frame frame_of(struct op_saved_stacks *saved, uint32_t id)
{
	const struct op_saved_frame *frame = &saved->names->frames.items[id - 1];

	if (frame->role == OP_FRAME_CUT)
		return (struct op_frame){ .role = OP_FRAME_CUT, .cause = OP_CAUSE_RECORDED_CUT };
	if (frame->role == OP_FRAME_UNKNOWN)
		return (struct op_frame){ .role = OP_FRAME_UNKNOWN,
			                  .cause = OP_CAUSE_RECORDED_UNKNOWN };
	if (!frame->image)
		return (struct op_frame){ .role = frame->role };
	struct op_image *image = image_of(saved, frame->image);

	if (!image)
		return (struct op_frame){ .role = OP_FRAME_UNKNOWN, .cause = OP_CAUSE_NO_MEMORY };
	return (struct op_frame){ image, frame->offset, frame->role, frame->type,
		                  .generation = id };
}

bool op_saved_stacks_trace(struct op_saved_stacks *saved, const struct op_sample *sample,
                           uint32_t depth, struct op_stack_trace *trace)
{
	if (!(op_sections_types(sample->sections) & OP_SECTION_BIT(OP_SECTION_SAVED_STACK)))
		return false;
	const struct op_saved_stack_section *section =
		op_sections_find(sample->sections, OP_SECTION_SAVED_STACK).data;
	const struct op_saved_stack stack = saved->names->stacks.items[section->stack - 1];
	const struct op_saved_frame *frames = saved->names->frames.items;
	/* Neither a state nor [cut] counts as a caller. */
	const uint32_t max = depth + 1 + op_role_is_state(frames[stack.frames[0] - 1].role);
	const bool was_cut =
		stack.count > 1 && frames[stack.frames[stack.count - 1] - 1].role == OP_FRAME_CUT;
	const enum op_cause cut = stack.count - was_cut > max ? OP_CAUSE_DEPTH
	                          : was_cut                   ? OP_CAUSE_RECORDED_CUT
	                          : section->has_callers      ? OP_CAUSE_NONE
	                                                      : OP_CAUSE_NO_CALLERS;

	trace->mapping_count = 0;
	for (trace->count = 0; trace->count < MIN(stack.count - was_cut, max); trace->count++)
		trace->frames[trace->count] = frame_of(saved, stack.frames[trace->count]);
	if (depth && cut)
		trace->frames[trace->count++] =
			(struct op_frame){ .role = OP_FRAME_CUT, .cause = cut };
	return true;
}

void op_saved_stacks_free(struct op_saved_stacks *saved)
{
	struct op_image *image;

	for (size_t at = 0; (image = op_map_next(&saved->images, &at));)
		op_image_put(image);
	op_map_free(&saved->images);
}
