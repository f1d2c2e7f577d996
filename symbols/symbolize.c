/* op_symbolize: sorts frames by image, and passes each image its own in one batch. */
#include "base/sort.h"
#include "symbols/image_ops.h"
#include "symbols/internal.h"

/* Stands for a frame while they are sorted. */
struct request {
	uint64_t key;
	size_t position;
};

static struct op_name name_of_marker(const struct op_frame *frame)
{
	switch (frame->role) {
	case OP_FRAME_CUT:
		return op_name_of("[cut]");
	case OP_FRAME_OVER_LIMIT:
		return op_name_of("[over limit]");
	case OP_FRAME_KERNEL:
		return op_name_of("[kernel]");
	case OP_FRAME_RUNNABLE:
		return op_name_of("[runnable]");
	case OP_FRAME_BLOCKED:
		return op_name_of("[blocked]");
	default:
		return op_name_unknown(frame->cause ?: OP_CAUSE_UNMAPPED);
	}
}

/* From requests whose keys are their offsets. */
static bool sort_by_image_and_offset(struct request *requests, size_t count,
                                     const struct op_frame *frames)
{
	if (!op_sort_by_key(requests, count, sizeof(*requests)))
		return false;
	for (size_t i = 0; i < count; i++)
		requests[i].key = (uintptr_t)frames[requests[i].position].image;
	return op_sort_by_key(requests, count, sizeof(*requests));
}

int op_symbolize(struct op_symbolizer *symbolizer, const struct op_frame *frames, size_t count,
                 enum op_symbolize_detail detail, struct op_name *names, struct op_arena *strings)
{
	const uint64_t deadline = op_now() + symbolizer->symbolize_wait_ns;

	if (!count)
		return 0;
	AUTO_FREE struct request *requests = calloc(count, sizeof(*requests));
	AUTO_FREE struct op_frame *sorted = calloc(count, sizeof(*sorted));
	AUTO_FREE struct op_name *found = calloc(count, sizeof(*found));
	size_t wanted = 0;

	if (!requests || !sorted || !found)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		if (frames[i].image && frames[i].role < OP_FRAME_UNKNOWN)
			requests[wanted++] = (struct request){ frames[i].offset, i };
		else
			names[i] = name_of_marker(&frames[i]);
	}
	if (!sort_by_image_and_offset(requests, wanted, frames))
		return -ENOMEM;
	for (size_t first = 0, end = 0; first < wanted; first = end) {
		for (; end < wanted && requests[end].key == requests[first].key; end++)
			sorted[end] = frames[requests[end].position];
		struct op_image *image = sorted[first].image;
		const struct op_symbolize_batch batch = { .frames = sorted + first,
			                                  .names = found + first,
			                                  .count = end - first,
			                                  .detail = detail,
			                                  .deadline = deadline,
			                                  .strings = strings };

		if (image->ops->symbolize(image, &batch) < 0)
			return -ENOMEM;
	}
	for (size_t i = 0; i < wanted; i++)
		names[requests[i].position] = found[i];
	return 0;
}
