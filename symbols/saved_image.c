#include "symbols/saved_image.h"

#include <string.h>

#include "symbols/file_image.h"
#include "symbols/image_ops.h"

_Static_assert(OP_IMAGE_VDSO == 1 && OP_IMAGE_KERNEL == 2 && OP_IMAGE_ANON == 3 &&
                       OP_IMAGE_RUNTIME == 4,
               "recordings hold these numbers");

struct saved_image {
	struct op_image image;
	const struct op_saved_names *names;
	struct op_image *local; /* this machine's file; NULL if there is no build id */
	struct op_build_id build_id;
	uint64_t modified_ns;
	char path[];
};

static struct saved_image *saved_of(const struct op_image *image)
{
	return CONTAINER_OF(image, struct saved_image, image);
}

/* Returns false when out of memory. */
static bool drop_lines(struct op_name *name, struct op_arena *strings)
{
	name->real = (struct op_location){ name->real.function };
	if (!name->inlined_count)
		return true;
	struct op_location *inlined =
		op_arena_alloc(strings, name->inlined_count * sizeof(*inlined));

	for (uint32_t i = 0; inlined && i < name->inlined_count; i++)
		inlined[i] = (struct op_location){ name->inlined[i].function };
	name->inlined = inlined;
	return inlined != NULL;
}

static const struct op_name *saved_name(const struct saved_image *saved,
                                        const struct op_frame *frame)
{
	return &saved->names->frames.items[frame->generation - 1].name;
}

/* The machine that replays may have debug files that the one that recorded lacked. */
static int improve(const struct saved_image *saved, const struct op_symbolize_batch *batch)
{
	AUTO_FREE struct op_name *found = calloc(batch->count, sizeof(*found));
	struct op_symbolize_batch local = *batch;

	local.names = found;
	if (!found || saved->local->ops->symbolize(saved->local, &local) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < batch->count; i++) {
		const struct op_name *had = saved_name(saved, &batch->frames[i]);

		if (!had->real.file && (found[i].quality < had->quality ||
		                        strcmp(found[i].real.function, had->real.function) == 0))
			batch->names[i] = found[i];
	}
	return 0;
}

static int symbolize(struct op_image *image, const struct op_symbolize_batch *batch)
{
	const struct saved_image *saved = saved_of(image);
	bool lacks = false;

	for (size_t i = 0; i < batch->count; i++) {
		struct op_name *name = &batch->names[i];

		*name = *saved_name(saved, &batch->frames[i]);
		if (name->quality != OP_NAME_SYMBOL)
			name->cause = OP_CAUSE_RECORDED_UNKNOWN;
		lacks |= !name->real.file;
		if (batch->detail != OP_NAMES_AND_LINES && !drop_lines(name, batch->strings))
			return -ENOMEM;
	}
	return lacks && saved->local ? improve(saved, batch) : 0;
}

static struct op_build_id build_id(const struct op_image *image)
{
	return saved_of(image)->build_id;
}

static uint64_t modified(const struct op_image *image)
{
	const struct saved_image *saved = saved_of(image);

	return saved->modified_ns ?: saved->local ? op_image_modified(saved->local) : 0;
}

static void free_image(struct op_image *image)
{
	op_image_put(saved_of(image)->local);
	free(saved_of(image));
}

struct op_image *op_saved_image_new(struct op_symbolizer *symbolizer,
                                    const struct op_saved_names *names, uint32_t id)
{
	static const struct op_image_ops ops = { .symbolize = symbolize,
		                                 .build_id = build_id,
		                                 .modified = modified,
		                                 .free = free_image };
	const struct op_saved_image *recorded = &names->images.items[id - 1];
	const size_t size = strlen(recorded->path) + 1;
	const bool has_file = recorded->kind == OP_IMAGE_FILE && recorded->build_id.size;
	const struct op_file like = {
		.symbolizer = symbolizer,
		.source = OP_FILE_FROM_RECORDING,
		.file_id.head = op_hash_bytes(recorded->path, size - 1),
		.recorded_id = recorded->build_id,
	};
	struct saved_image *saved = malloc(sizeof(*saved) + size);

	if (!saved)
		return NULL;
	saved->names = names;
	saved->build_id = recorded->build_id;
	saved->modified_ns = recorded->modified_ns;
	saved->local = has_file ? op_file_image_known(&like, recorded->path) : NULL;
	if (has_file && !saved->local) {
		free(saved);
		return NULL;
	}
	op_image_init(&saved->image, &ops, symbolizer, (enum op_image_kind)recorded->kind,
	              memcpy(saved->path, recorded->path, size));
	return &saved->image;
}
