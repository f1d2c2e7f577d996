/* Code as samples refer to it: an image, and an offset in it. */
#pragma once

#include "base/frame.h"

/*
 * A file under the path that its process knows it by, the kernel, the vDSO, or one process's
 * anonymous memory. Any thread may use one, and it lives until the last reference is put.
 * symbols/image_ops.h is for those who define a kind of image.
 */
struct op_image;

/* What an image's offsets mean. Several implementations may share a kind. */
enum op_image_kind {
	OP_IMAGE_FILE,    /* offsets are file offsets */
	OP_IMAGE_VDSO,    /* the same */
	OP_IMAGE_KERNEL,  /* offsets are addresses; modules and BPF programs are part of it */
	OP_IMAGE_ANON,    /* offsets are addresses */
	OP_IMAGE_RUNTIME, /* offsets are made by op_method_offset */
};

struct op_image *op_image_get(struct op_image *image);
/* Takes NULL. Never waits for a disk. */
void op_image_put(struct op_image *image);
enum op_image_kind op_image_kind(const struct op_image *image);
/* Not escaped: a path, [kernel], [vdso] or [anon]; for data also [heap], [stack] and the like. */
const char *op_image_path(const struct op_image *image);
/* May be empty until a frame of the image has been symbolized. */
struct op_build_id op_image_build_id(const struct op_image *image);
/* When its file was last written, in nanoseconds since 1970; 0 if that is not known. */
uint64_t op_image_modified(const struct op_image *image);
/*
 * For caches of names: read it before op_symbolize, and symbolize again once it differs. It changes
 * when the image's symbols are replaced, as by a debug file that arrives late. It does not cover
 * [unknown], which may get a name at any time. Takes no lock.
 */
uint32_t op_image_names_version(const struct op_image *image);

struct op_kernel_text {
	uint64_t start; /* the address of _text; 0 if unknown */
	uint64_t end;
};

/* Where the kernel proper lies, without modules. May take tens of milliseconds. */
struct op_kernel_text op_image_kernel_text(const struct op_image *image);
