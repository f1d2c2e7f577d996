/*
 * The inside of an image. That of a live file begins as a claim: what a record says was mapped. A
 * job finds the file and pins it. If an image of that file and path exists already, the claim then
 * points to it, and mappings move over before they are sampled.
 */
#pragma once

#include <string.h>

#include "symbols/image_open.h"

enum op_image_state {
	OP_IMAGE_IDLE,
	OP_IMAGE_PENDING,
	OP_IMAGE_RESOLVED, /* for good: `file`, `same`, `cause` and the flags may be read */
};

struct op_image {
	struct op_ref ref;
	struct op_symbolizer *symbolizer;
	enum op_image_kind kind;
	_Atomic enum op_image_state state;
	struct op_file *file;
	struct op_image *same;
	enum op_cause cause; /* why it has no names, if it has none */
	bool not_elf;
	bool ambiguous; /* other processes may mean another file by the same inode */
	uint64_t hash;
	struct op_image_open opening;
	struct op_perf_map *perf_map;  /* of anonymous code */
	struct op_kernel_view *kernel; /* of the kernel */
	const char *symbol;            /* if all of it has one name; lies after the path */
	char path[];
};

/* A settled image with no file. `symbol` may be NULL. These give NULL when out of memory. */
struct op_image *op_image_new(struct op_symbolizer *symbolizer, enum op_image_kind kind,
                              const char *path, const char *symbol);
/* The one image of a file that is known without a disk: the vDSO, or one of a recording. */
struct op_image *op_image_of_known(const struct op_file *like, const char *path);
/* Takes over a settled image, or NULL, and gives the one like it that is shared. */
struct op_image *op_image_share(struct op_image *image);
/* Makes `image` the one for its file and path, or gives a reference to the one that already is. */
struct op_image *op_image_intern(struct op_image *image);

static inline bool op_image_is_resolved(const struct op_image *image)
{
	return atomic_load_explicit(&image->state, memory_order_acquire) == OP_IMAGE_RESOLVED;
}

static inline uint16_t op_image_bytes(const struct op_image *image)
{
	return (uint16_t)(sizeof(*image) + strlen(image->path));
}

/* The same once a sample needs the file: the job goes ahead of those of any storm of mappings. */
void op_image_open_expedite(struct op_image *image);
