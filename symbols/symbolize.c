/* op_symbolize: sorts frames by image, and passes each image its own in one batch. */
#include "symbols/image_ops.h"
#include "symbols/internal.h"

/* A frame, and where its name is to go. */
struct request {
	struct op_frame frame;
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

static int by_image_and_offset(const void *left, const void *right)
{
	const struct op_frame *a = &((const struct request *)left)->frame;
	const struct op_frame *b = &((const struct request *)right)->frame;

	if (a->image != b->image)
		return (uintptr_t)a->image < (uintptr_t)b->image ? -1 : 1;
	return (a->offset > b->offset) - (a->offset < b->offset);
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
			requests[wanted++] = (struct request){ frames[i], i };
		else
			names[i] = name_of_marker(&frames[i]);
	}
	qsort(requests, wanted, sizeof(*requests), by_image_and_offset);
	for (size_t first = 0, end = 0; first < wanted; first = end) {
		for (; end < wanted && requests[end].frame.image == requests[first].frame.image;
		     end++)
			sorted[end] = requests[end].frame;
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
