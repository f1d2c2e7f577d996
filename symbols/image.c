#include "symbols/image_ops.h"
#include "symbols/internal.h"

static void release(struct op_ref *ref)
{
	struct op_image *image = CONTAINER_OF(ref, struct op_image, ref);
	struct op_symbolizer *symbolizer = image->symbolizer;

	image->ops->free(image);
	op_ref_put(&symbolizer->ref);
}

void op_image_init(struct op_image *image, const struct op_image_ops *ops,
                   struct op_symbolizer *symbolizer, enum op_image_kind kind, const char *path)
{
	*image = (struct op_image){
		.ops = ops, .symbolizer = op_symbolizer_get(symbolizer), .path = path, .kind = kind
	};
	op_ref_init(&image->ref, release);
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

struct op_build_id op_image_build_id(const struct op_image *image)
{
	return image->ops->build_id ? image->ops->build_id(image) : (struct op_build_id){ 0 };
}

uint64_t op_image_modified(const struct op_image *image)
{
	return image->ops->modified ? image->ops->modified(image) : 0;
}

uint32_t op_image_names_version(const struct op_image *image)
{
	return image->ops->names_version ? image->ops->names_version(image) : 0;
}

int op_symbolize_fill(const struct op_symbolize_batch *batch, struct op_name name)
{
	for (size_t i = 0; i < batch->count; i++)
		batch->names[i] = name;
	return 0;
}
