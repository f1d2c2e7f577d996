/*
 * The image of an ELF file or the vDSO. That of a live file starts unresolved, with only what the
 * MMAP record says; symbols/image_open.h finds the file. If an image of that file and path exists
 * already, `same` then points to it, and mappings move over to it before they are sampled.
 */
#pragma once

#include <string.h>

#include "symbols/file.h"
#include "symbols/image_ops.h"

enum op_image_state {
	OP_IMAGE_IDLE,
	OP_IMAGE_PENDING,
	OP_IMAGE_RESOLVED, /* final: `file`, `same`, `cause` and the flags may be read */
};

/* The job that finds a live file, and what it knows. */
struct op_image_open {
	struct op_work job;
	struct op_inode inode;
	struct op_map_origin map_origin;
	uint64_t time;    /* at which the file is known to have been mapped */
	uint64_t sampled; /* a later time at which it still was; or 0 */
	/* For a mapping from /proc, of unknown age; the file's start lies so far below it. */
	bool is_older;
	uint64_t header_distance;
	uint64_t queued_at; /* when the job was queued */
	/* The resource, if any, whose lack kept the file from being opened. */
	enum op_cause shortage;
	enum op_cause denial; /* the same for a permission */
	bool expedited;
};

struct op_file_image {
	struct op_image image;
	_Atomic enum op_image_state state;
	enum op_cause cause; /* why `file` is NULL */
	struct op_file *file;
	struct op_image *same;
	bool not_elf;
	bool ambiguous; /* other processes may mean another file by the same inode */
	uint64_t hash;  /* its key in the symbolizer's `images`; 0 if it is not there */
	struct op_image_open opening;
	char path[];
};

extern const struct op_image_ops op_file_image_ops;

/* Returns NULL for NULL, and for an image of another implementation. */
static inline struct op_file_image *op_file_image_of(const struct op_image *image)
{
	return image && image->ops == &op_file_image_ops
	               ? CONTAINER_OF(image, struct op_file_image, image)
	               : NULL;
}

/* Returns a resolved image with no file. These three return NULL when out of memory. */
struct op_file_image *op_file_image_new(struct op_symbolizer *symbolizer, enum op_image_kind kind,
                                        const char *path);
/* Returns the shared image of a file that needs no lookup: the vDSO, or one of a recording. */
struct op_image *op_file_image_known(const struct op_file *like, const char *path);
/* Returns the shared image of a file that cannot be read, because of `cause`. */
struct op_image *op_file_image_missing(struct op_symbolizer *symbolizer, enum op_image_kind kind,
                                       const char *path, enum op_cause cause);
/* Returns a reference to the shared image of this file and path, or NULL if this one becomes it. */
struct op_image *op_file_image_intern(struct op_file_image *elf);

static inline bool op_file_image_is_resolved(const struct op_file_image *elf)
{
	return atomic_load_explicit(&elf->state, memory_order_acquire) == OP_IMAGE_RESOLVED;
}

/* Returns the shared image that `image` has turned out to duplicate, or NULL. Takes any image. */
static inline struct op_image *op_file_image_same(const struct op_image *image)
{
	const struct op_file_image *elf = op_file_image_of(image);

	return elf && op_file_image_is_resolved(elf) ? elf->same : NULL;
}

/* Returns the memory that a file's image with this path takes. */
static inline size_t op_file_image_bytes(const char *path)
{
	return sizeof(struct op_file_image) + strlen(path);
}
