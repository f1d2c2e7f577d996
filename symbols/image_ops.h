/*
 * How to define a kind of image, here or in a folder above: embed struct op_image in a structure
 * of your own, and pass op_image_init a table of operations. Any thread may call each operation.
 */
#pragma once

#include "base/ref.h"
#include "symbols/symbolizer.h"

/* The part of one op_symbolize call that concerns one image. */
struct op_symbolize_batch {
	const struct op_frame *frames; /* sorted by offset; none is a marker */
	struct op_name *names;         /* the results, one for each frame */
	size_t count;
	enum op_symbolize_detail detail;
	uint64_t deadline;        /* for any waiting */
	struct op_arena *strings; /* for results that do not live as long as the image */
};

struct op_image_ops {
	/* Sets every name of the batch. Returns 0 or -ENOMEM. */
	int (*symbolize)(struct op_image *image, const struct op_symbolize_batch *batch);
	/* Optional; see op_image_build_id. */
	struct op_build_id (*build_id)(const struct op_image *image);
	/* Optional; see op_image_modified. */
	uint64_t (*modified)(const struct op_image *image);
	/* Optional; see op_image_names_version. */
	uint32_t (*names_version)(const struct op_image *image);
	/* Frees the embedding structure after the last put. Must not wait for a disk. */
	void (*free)(struct op_image *image);
};

struct op_image {
	struct op_ref ref;
	const struct op_image_ops *ops;
	struct op_symbolizer *symbolizer; /* holds a reference */
	const char *path;
	enum op_image_kind kind;
};

/* The caller gets the first reference. `ops` and `path` must live as long as the image. */
void op_image_init(struct op_image *image, const struct op_image_ops *ops,
                   struct op_symbolizer *symbolizer, enum op_image_kind kind, const char *path);

/* Sets every name of the batch to `name`. Returns 0. */
int op_symbolize_fill(const struct op_symbolize_batch *batch, struct op_name name);
