#include "symbols/fixed_image.h"

#include <string.h>

#include "symbols/image_ops.h"
#include "symbols/internal.h"

struct fixed_image {
	struct op_image image;
	struct op_name name;
	char strings[]; /* the path, then the function */
};

static int symbolize(struct op_image *image, const struct op_symbolize_batch *batch)
{
	return op_symbolize_fill(batch, CONTAINER_OF(image, struct fixed_image, image)->name);
}

static void free_image(struct op_image *image)
{
	free(CONTAINER_OF(image, struct fixed_image, image));
}

static const struct op_image_ops fixed_image_ops = { .symbolize = symbolize, .free = free_image };

static struct op_image *create(struct op_symbolizer *symbolizer, enum op_image_kind kind,
                               const char *path, struct op_name name)
{
	const size_t path_size = strlen(path) + 1;
	const size_t function_size = strlen(name.real.function) + 1;
	struct fixed_image *fixed = malloc(sizeof(*fixed) + path_size + function_size);

	if (!fixed)
		return NULL;
	name.real.function = memcpy(fixed->strings + path_size, name.real.function, function_size);
	fixed->name = name;
	op_image_init(&fixed->image, &fixed_image_ops, symbolizer, kind,
	              memcpy(fixed->strings, path, path_size));
	return &fixed->image;
}

struct op_image *op_fixed_image_new(struct op_symbolizer *symbolizer, enum op_image_kind kind,
                                    const char *path, const char *function)
{
	return create(symbolizer, kind, path, op_name_of(function));
}

struct op_image *op_fixed_image_unknown(struct op_symbolizer *symbolizer, enum op_image_kind kind,
                                        const char *path, enum op_cause cause)
{
	return create(symbolizer, kind, path, op_name_unknown(cause));
}
