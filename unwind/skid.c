#include "unwind/skid.h"

#include <linux/perf_event.h>

#include "elf/index_internal.h"

enum {
	/* A match further out is more likely recursion than so many calls during one skid. */
	MAX_SKID_FRAMES = 8,
};

/* Returns the chain's first user entry, which is where the interrupt came, or 0. */
static uint64_t interrupted_pc(const struct op_capture *capture)
{
	for (uint32_t i = 1; i < capture->chain_count; i++)
		if (capture->chain[i - 1] == PERF_CONTEXT_USER)
			return capture->chain[i];
	return 0;
}

uint64_t op_skid_start(const struct op_unwinder *unwinder, const struct op_capture *capture)
{
	return op_unwind_chain_differs(unwinder, capture) ? 0 : interrupted_pc(capture);
}

/* Returns the frame of the leaf's function, or -1. Code with no symbols passes for one function. */
static int find_leaf_function(const struct op_stack_trace *trace,
                              const struct op_precise_leaf *leaf)
{
	const struct op_ranges functions =
		leaf->symbols ? leaf->symbols->functions : (struct op_ranges){ 0 };
	const struct op_named_range *wanted = op_ranges_find(functions, leaf->frame.offset);

	for (uint32_t i = 0; i < MIN(trace->count, MAX_SKID_FRAMES); i++) {
		const struct op_frame *frame = &trace->frames[i];
		const uint64_t offset = frame->offset - (frame->role == OP_FRAME_RETURN);

		if (frame->image == leaf->frame.image &&
		    op_ranges_find(functions, offset) == wanted)
			return (int)i;
	}
	return -1;
}

/* Puts the leaf on the interrupt's stack. Returns false if the outermost frame had to give way. */
static bool join_leaf(struct op_stack_trace *trace, const struct op_precise_leaf *leaf,
                      uint32_t max_frames)
{
	struct op_frame *frames = trace->frames;
	const int own = find_leaf_function(trace, leaf);
	const bool fits = own >= 0 || trace->count < max_frames;

	if (own >= 0) {
		/* The frames inside its own were entered during the skid. */
		trace->count -= (uint32_t)own;
		memmove(frames, frames + own, trace->count * sizeof(*frames));
	} else {
		/* It has returned: to the interrupted function, or to one that then called that. */
		trace->count += fits;
		memmove(frames + 1, frames, (trace->count - 1) * sizeof(*frames));
		frames[1] = (struct op_frame){ .role = OP_FRAME_UNKNOWN };
	}
	frames[0] = leaf->frame;
	return fits;
}

/*
 * IBS, and PEBS before Ice Lake or Linux 6.15, put the precise pc among the interrupt's registers,
 * so unwinding must start from the chain's pc. Later PEBS replaces all the registers, so that they
 * match the precise pc. Only code with frame pointers shows which happened. In doubt both are
 * tried, since the wrong pc gets lost or skips frames. A tie goes to the chain's, which names no
 * doubtful caller.
 */
enum op_unwind_end op_skid_unwind(struct op_unwinder *unwinder, const struct op_capture *capture,
                                  const struct op_precise_leaf *leaf, struct op_unwind_space *space,
                                  uint32_t max_frames, struct op_stack_trace *trace)
{
	const uint64_t pc = op_skid_start(unwinder, capture);
	const enum op_unwind_end end =
		op_unwind_from(unwinder, capture, pc, space, max_frames, trace);
	const uint32_t count = trace->count;
	const bool is_whole = end == OP_UNWIND_ROOT;

	if (!count || !pc || pc == leaf->pc)
		return end;
	if (capture->stack_size && end != OP_UNWIND_PENDING && count < max_frames &&
	    (!is_whole || find_leaf_function(trace, leaf) < 0)) {
		trace->count = trace->mapping_count = 0;
		const enum op_unwind_end other =
			op_unwind(unwinder, capture, space, max_frames, trace);

		if ((other == OP_UNWIND_ROOT) == is_whole ? trace->count > count : !is_whole)
			return other;
		trace->count = trace->mapping_count = 0;
		op_unwind_from(unwinder, capture, pc, space, max_frames, trace);
	}
	if (join_leaf(trace, leaf, max_frames))
		return end;
	trace->cut = OP_CAUSE_DEPTH;
	return OP_UNWIND_CUT;
}
