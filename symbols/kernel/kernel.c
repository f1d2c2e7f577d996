#include "symbols/kernel/kernel.h"

#include "base/vector.h"
#include "symbols/file.h"
#include "symbols/image_ops.h"
#include "symbols/kernel/modules.h"

enum {
	RETIRED_MAX = 4096,
};

/* One run's view of a kernel. */
struct kernel_image {
	struct op_image image;
	uint64_t made;
	bool recorded;
	struct op_build_id id;
	uint64_t text_start;
	uint64_t text_end;
	struct op_modules *modules; /* NULL for a recording, or a kernel without any */
	/* Guarded by the symbolizer's lock. */
	OP_VECTOR(struct retired {
		struct op_range range;
		const char *name;
	})
	retired;
	struct op_arena strings;
};

static struct kernel_image *kernel_image_of(const struct op_image *image)
{
	return CONTAINER_OF(image, struct kernel_image, image);
}

static bool is_recording_of(const struct kernel_image *view, const struct op_build_id *id)
{
	return id->size && view->text_start && op_build_ids_match(&view->id, id);
}

static void free_image(struct op_image *image)
{
	struct kernel_image *view = kernel_image_of(image);

	op_modules_free(view->modules);
	free(view->retired.items);
	op_arena_free(&view->strings);
	free(view);
}

static struct op_build_id build_id(const struct op_image *image)
{
	const struct kernel_image *view = kernel_image_of(image);

	return view->recorded ? view->id : op_kernel_build_id(image->symbolizer->kernel);
}

void op_kernel_image_retire(struct op_image *image, const struct op_sideband *sideband)
{
	struct kernel_image *view = kernel_image_of(image);
	LOCKED(&view->image.symbolizer->lock);

	if (view->retired.count >= RETIRED_MAX)
		return;
	const struct retired code = { { sideband->map.start,
		                        sideband->map.start + sideband->map.size },
		                      op_arena_string(&view->strings, sideband->name) };

	(void)OP_VECTOR_PUSH(&view->retired, code);
}

static const char *retired_name(const struct kernel_image *view, uint64_t address)
{
	LOCKED(&view->image.symbolizer->lock);

	for (size_t i = 0; i < view->retired.count; i++) {
		const struct retired *code = &view->retired.items[i];

		if (address >= code->range.start && address < code->range.end)
			return code->name;
	}
	return NULL;
}

static bool take_name(const struct op_symbolize_batch *batch, size_t i, const char *name)
{
	const char *copy = i ? batch->names[i - 1].real.function : "";

	if (strcmp(copy, name) != 0)
		copy = op_arena_string(batch->strings, name);
	batch->names[i] = op_name_of(copy);
	return copy;
}

/* Only the kernel proper is known to be the same; it may lie elsewhere after a restart. */
static const char *recorded_name(const struct kernel_image *view, struct op_range proper,
                                 uint64_t address, struct op_kernel_function *last)
{
	const uint64_t offset = address - view->text_start;

	if (!proper.start || proper.end < proper.start || offset >= proper.end - proper.start)
		return NULL;
	return op_kernel_name(view->image.symbolizer->kernel, proper.start + offset, 0, last);
}

static const char *live_name(const struct kernel_image *view, const struct op_frame *frame,
                             struct op_kernel_function *last)
{
	const uint64_t address = op_kernel_address(frame);
	const char *kept = frame->generation ? op_modules_kept_name(view->modules, frame) : NULL;

	if (kept || (kept = retired_name(view, address)))
		return kept;
	if (frame->generation)
		return op_modules_name_now(view->modules, frame, last);
	return op_kernel_name(view->image.symbolizer->kernel, address, view->made, last);
}

static int symbolize(struct op_image *image, const struct op_symbolize_batch *batch)
{
	const struct kernel_image *view = kernel_image_of(image);
	struct op_kernel *kernel = image->symbolizer->kernel;
	const struct op_build_id id = view->recorded ? op_kernel_build_id(kernel) : view->id;
	const bool known = !view->recorded || is_recording_of(view, &id);
	const struct op_range proper =
		view->recorded && known ? op_kernel_proper(kernel) : (struct op_range){ 0 };
	struct op_kernel_function last = { 0 };

	for (size_t i = 0; i < batch->count; i++) {
		const struct op_frame *frame = &batch->frames[i];
		const uint64_t address = op_kernel_address(frame);
		const char *name = NULL;

		if (frame->role != OP_FRAME_DATA && view->recorded)
			name = retired_name(view, address)
			               ?: recorded_name(view, proper, address, &last);
		else if (frame->role != OP_FRAME_DATA)
			name = live_name(view, frame, &last);
		if (!name)
			batch->names[i] = op_name_unknown(known ? op_kernel_why_unnamed(kernel)
			                                        : OP_CAUSE_OTHER_KERNEL);
		else if (!take_name(batch, i, name))
			return -ENOMEM;
	}
	return 0;
}

static const struct op_image_ops kernel_image_ops = {
	.symbolize = symbolize,
	.build_id = build_id,
	.free = free_image,
};

static struct op_image *new_image(struct op_symbolizer *symbolizer)
{
	struct kernel_image *view = malloc(sizeof(*view));

	if (!view)
		return NULL;
	*view = (struct kernel_image){ .made = op_now() };
	op_image_init(&view->image, &kernel_image_ops, symbolizer, OP_IMAGE_KERNEL, "[kernel]");
	return &view->image;
}

struct op_image *op_kernel_image_new(struct op_symbolizer *symbolizer)
{
	struct op_image *image = new_image(symbolizer);

	if (image && op_modules_new(&kernel_image_of(image)->modules, image) < 0) {
		op_image_put(image);
		return NULL;
	}
	return image;
}

struct op_image *op_kernel_image_recorded(struct op_symbolizer *symbolizer,
                                          const struct op_sideband *sideband)
{
	struct op_image *image = new_image(symbolizer);

	if (!image)
		return NULL;
	struct kernel_image *view = kernel_image_of(image);

	view->recorded = true;
	view->id = sideband->map.build_id;
	/* perf names the mapping after a symbol, and puts that symbol's address in the offset. */
	if (!strcmp(sideband->name, "[kernel.kallsyms]_text"))
		view->text_start = sideband->map.offset;
	view->text_end = sideband->map.start + sideband->map.size;
	return image;
}

struct op_kernel_text op_image_kernel_text(const struct op_image *image)
{
	if (image->ops != &kernel_image_ops)
		return (struct op_kernel_text){ 0 };
	const struct kernel_image *view = kernel_image_of(image);

	if (view->recorded)
		return (struct op_kernel_text){ view->text_start, view->text_end };
	const struct op_range proper = op_kernel_proper(image->symbolizer->kernel);

	return (struct op_kernel_text){ proper.start, proper.end };
}

struct op_modules *op_kernel_image_modules(const struct op_image *image)
{
	return kernel_image_of(image)->modules;
}

bool op_kernel_lock_text(struct op_image *image, struct op_range *range)
{
	const struct kernel_image *view = kernel_image_of(image);
	struct op_kernel_locks locks;
	const bool known = op_kernel_find_locks(image->symbolizer, &locks);
	const uint64_t shift = view->recorded ? view->text_start - locks.kernel_start : 0;

	*range = (struct op_range){ 0 };
	if (!view->recorded || is_recording_of(view, &locks.id))
		*range = (struct op_range){ locks.text.start + shift, locks.text.end + shift };
	return known;
}
