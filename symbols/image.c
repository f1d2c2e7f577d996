#include <string.h>

#include "symbols/file_index.h"
#include "symbols/image_internal.h"
#include "symbols/kernel/kernel.h"
#include "symbols/perf_map.h"

static void release(struct op_ref *ref)
{
	struct op_image *image = CONTAINER_OF(ref, struct op_image, ref);
	struct op_symbolizer *symbolizer = image->symbolizer;

	if (image->hash) {
		LOCKED(&symbolizer->lock);

		op_map_withdraw(&symbolizer->images, image->hash, image);
	}
	op_image_put(image->same);
	op_file_put(image->file);
	op_perf_map_put(image->perf_map);
	op_kernel_view_free(image->kernel);
	free(image);
	op_ref_put(&symbolizer->ref);
}

struct op_image *op_image_new(struct op_symbolizer *symbolizer, enum op_image_kind kind,
                              const char *path, const char *symbol)
{
	const size_t path_size = strlen(path) + 1;
	const size_t symbol_size = symbol ? strlen(symbol) + 1 : 0;
	struct op_image *image = malloc(sizeof(*image) + path_size + symbol_size);

	if (!image)
		return NULL;
	*image = (struct op_image){ .symbolizer = op_symbolizer_get(symbolizer),
		                    .kind = kind,
		                    .state = OP_IMAGE_RESOLVED };
	op_ref_init(&image->ref, release);
	memcpy(image->path, path, path_size);
	if (symbol)
		image->symbol = memcpy(image->path + path_size, symbol, symbol_size);
	return image;
}

struct op_image *op_image_intern(struct op_image *image)
{
	struct op_symbolizer *symbolizer = image->symbolizer;
	const uint64_t hash = op_hash_mix(image->file ? image->file->hash : (uintptr_t)image->cause,
	                                  op_hash_bytes(image->path, strlen(image->path))) |
	                      1;
	LOCKED(&symbolizer->lock);
	struct op_image *same = op_map_get(&symbolizer->images, hash);

	if (same && same->file == image->file && same->cause == image->cause &&
	    !strcmp(same->path, image->path) && op_ref_revive(&same->ref))
		return same;
	/* Without the entry it is only not shared. */
	if (op_map_put(&symbolizer->images, hash, image))
		image->hash = hash;
	return NULL;
}

struct op_image *op_image_share(struct op_image *image)
{
	struct op_image *same = image ? op_image_intern(image) : NULL;

	if (!same)
		return image;
	op_image_put(image);
	return same;
}

struct op_image *op_image_of_known(const struct op_file *like, const char *path)
{
	struct op_image *image = op_image_new(
		like->symbolizer, like->source == OP_FILE_FROM_VDSO ? OP_IMAGE_VDSO : OP_IMAGE_FILE,
		path, NULL);

	if (image)
		image->file = op_file_intern(like, path);
	return op_image_share(image);
}

struct op_image *op_image_get(struct op_image *image)
{
	if (image)
		op_ref_get(&image->ref);
	return image;
}

void op_image_put(struct op_image *image)
{
	if (image)
		op_ref_put(&image->ref);
}

enum op_image_kind op_image_kind(const struct op_image *image)
{
	return image->kind;
}

const char *op_image_path(const struct op_image *image)
{
	return image->path;
}

struct op_kernel_text op_image_kernel_text(const struct op_image *image)
{
	return image->kernel ? op_kernel_view_text(image->kernel) : (struct op_kernel_text){ 0 };
}

struct op_build_id op_image_build_id(const struct op_image *image)
{
	if (image->kernel)
		return op_kernel_view_build_id(image->kernel);
	if (!op_image_is_resolved(image) || !image->file)
		return (struct op_build_id){ 0 };
	for (size_t i = 0; i < OP_INDEX_KINDS; i++) {
		const struct op_index *index = op_file_index_get(&image->file->indexes[i]);

		if (index)
			return op_index_info(index)->build_id;
	}
	return image->file->recorded_id;
}
