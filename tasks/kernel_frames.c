#include "tasks/kernel_frames.h"

#include <linux/perf_event.h>

static struct op_frame kernel_frame(struct op_tasks *tasks, uint64_t address,
                                    enum op_frame_role role)
{
	const struct op_vma *loaded =
		op_address_space_find(tasks->kernel_code, address - (role == OP_FRAME_RETURN));

	return (struct op_frame){ loaded ? loaded->mapping.image : tasks->kernel, address, role,
		                  OP_FRAME_TYPE_KERNEL };
}

/* After the marker comes the leaf again; or first the tracing code, if that took the sample. */
static uint32_t first_caller(const struct op_sample *sample)
{
	const struct op_capture *capture = &sample->capture;

	for (uint32_t i = 1; sample->flags & OP_SAMPLE_TRACED && i < capture->chain_count; i++)
		if (capture->chain[i] == sample->pc)
			return i + 1;
	return capture->chain_count > 1 && capture->chain[1] < PERF_CONTEXT_MAX ? 2 : 1;
}

bool op_add_kernel_frames(struct op_tasks *tasks, const struct op_sample *sample, uint32_t max,
                          struct op_stack_trace *trace, bool *waiting)
{
	const struct op_capture *capture = &sample->capture;
	const struct op_range *locks = &tasks->lock_text;
	struct op_frame *leaf = &trace->frames[trace->count++];

	if (!tasks->lock_text_known) {
		tasks->lock_text_known = op_kernel_lock_text(tasks->kernel, &tasks->lock_text);
		*waiting |= !tasks->lock_text_known;
	}
	*leaf = kernel_frame(tasks, sample->pc, OP_FRAME_EXACT);
	if (!capture->chain_count || capture->chain[0] != PERF_CONTEXT_KERNEL)
		return true;
	for (uint32_t i = first_caller(sample);
	     i < capture->chain_count && capture->chain[i] < PERF_CONTEXT_MAX; i++) {
		const struct op_frame caller =
			kernel_frame(tasks, capture->chain[i], OP_FRAME_RETURN);

		if (trace->count == 1 && leaf->offset >= locks->start && leaf->offset < locks->end)
			*leaf = caller;
		else if (trace->count < max)
			trace->frames[trace->count++] = caller;
		else
			return false;
	}
	return true;
}

void op_date_kernel_frames(struct walk *walk, struct op_stack_trace *trace)
{
	if (trace->frames[0].type != OP_FRAME_TYPE_KERNEL)
		return;
	struct op_modules *modules = op_kernel_image_modules(walk->tasks->kernel);
	uint64_t queued_at = 0;

	if (modules)
		trace->dated |= op_modules_date(modules, walk->sample->time, trace, &queued_at);
	op_walk_wait_for(walk, queued_at, OP_JOB_WAIT_NS);
}
