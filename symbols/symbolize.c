/* op_symbolize: sorts frames by image, and hands each image's to what knows its names. */
#include <string.h>

#include "base/thread.h"
#include "symbols/file_index.h"
#include "symbols/image_internal.h"
#include "symbols/kernel/kernel.h"
#include "symbols/perf_map.h"

struct batch {
	enum op_symbolize_detail detail;
	uint64_t deadline;
	struct op_arena *strings;
};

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
	default:
		return op_name_unknown(frame->cause ?: OP_CAUSE_UNMAPPED);
	}
}

static int fill(struct op_name *names, size_t count, struct op_name name)
{
	for (size_t i = 0; i < count; i++)
		names[i] = name;
	return 0;
}

static bool wait_until_settled(const struct batch *batch, const struct op_image *image)
{
	struct op_symbolizer *symbolizer = image->symbolizer;
	LOCKED(&symbolizer->lock);

	while (image->state == OP_IMAGE_PENDING &&
	       op_cond_wait_until(
		       &symbolizer->job_ended, &symbolizer->lock,
		       MIN(batch->deadline, image->opening.queued_at + symbolizer->pin_wait_ns)))
		continue;
	return op_image_is_resolved(image);
}

static int name_in_file(const struct batch *batch, const struct op_frame *frames, size_t count,
                        struct op_name *names)
{
	const struct op_image *image = frames->image;
	const char *slash = strrchr(image->path, '/');
	enum op_cause cause;

	if (!wait_until_settled(batch, image))
		return fill(names, count, op_name_unknown(OP_CAUSE_FILE_STALLED));
	if (!image->file)
		return fill(names, count, op_name_unknown(image->cause));
	op_file_index_want(image->file, OP_INDEX_KIND_SYMBOLS, NULL);
	const struct op_index *index =
		op_file_index_wait(image->file, OP_INDEX_KIND_SYMBOLS, batch->deadline, &cause);

	if (!index)
		return fill(names, count, op_name_unknown(cause));
	struct op_line_files open = { 0 };

	if (batch->detail == OP_NAMES_AND_LINES)
		open = op_file_index_open_for_lines(
			image->file,
			MIN(batch->deadline, op_now() + image->symbolizer->pin_wait_ns));
	const struct op_index_files files = { open.image ? open.image->fd : -1,
		                              open.debug ? open.debug->fd : -1 };
	const int result = op_index_name(image->symbolizer->indexer, index, files,
	                                 image->kind == OP_IMAGE_VDSO ? "vdso"
	                                 : slash                      ? slash + 1
	                                                              : image->path,
	                                 frames, count, open.image ? batch->detail : OP_NAMES_ONLY,
	                                 names, batch->strings);

	op_pin_drop(&open.image);
	op_pin_drop(&open.debug);
	/* Debug symbols are no help for the vDSO, nor where a debug file could not be read. */
	if (image->kind == OP_IMAGE_VDSO)
		cause = OP_CAUSE_NO_SYMBOL;
	for (size_t i = 0; i < count; i++) {
		if (cause && names[i].cause == OP_CAUSE_STRIPPED)
			names[i].cause = cause;
		if (!names[i].line_cause)
			names[i].line_cause = files.image < 0 ? open.cause : cause;
	}
	return result;
}

static int name_in_image(const struct batch *batch, const struct op_frame *frames, size_t count,
                         struct op_name *names)
{
	const struct op_image *image = frames->image;

	if (image->symbol)
		return fill(names, count, op_name_of(image->symbol));
	if (image->kernel)
		return op_kernel_name(image->kernel, frames, count, names, batch->strings);
	if (image->perf_map)
		return op_perf_map_name(image->perf_map, batch->deadline, frames, count, names,
		                        batch->strings);
	return name_in_file(batch, frames, count, names);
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
	const struct batch batch = { detail, op_now() + symbolizer->symbolize_wait_ns, strings };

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
		if (name_in_image(&batch, sorted + first, end - first, found + first) < 0)
			return -ENOMEM;
	}
	for (size_t i = 0; i < wanted; i++)
		names[requests[i].position] = found[i];
	return 0;
}
