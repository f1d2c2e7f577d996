/* Code as samples refer to it: an image, and an offset in it. */
#pragma once

#include "base/cause.h"
#include "base/sample.h"

/*
 * A file under the path that its process knows it by, the kernel, the vDSO, or one process's
 * anonymous memory. Any thread may use one, and it lives until the last reference is put.
 */
struct op_image;

enum op_image_kind {
	OP_IMAGE_FILE,   /* offsets are file offsets */
	OP_IMAGE_VDSO,   /* the same */
	OP_IMAGE_KERNEL, /* offsets are addresses; modules and BPF programs are part of it */
	OP_IMAGE_ANON,   /* offsets are addresses */
};

struct op_image *op_image_get(struct op_image *image);
/* Takes NULL. Never waits for a disk. */
void op_image_put(struct op_image *image);
enum op_image_kind op_image_kind(const struct op_image *image);
/* Not escaped: a path, [kernel], [vdso] or [anon]; for data also [heap], [stack] and the like. */
const char *op_image_path(const struct op_image *image);
/* As far as it is known by now: it is certain to be once a frame of the image has been named. */
struct op_build_id op_image_build_id(const struct op_image *image);

struct op_kernel_text {
	uint64_t start; /* the address of _text; 0 if unknown */
	uint64_t end;
};

/* Where the kernel proper lies, without modules. May take tens of milliseconds. */
struct op_kernel_text op_image_kernel_text(const struct op_image *image);

enum op_frame_kind {
	OP_FRAME_EXACT,  /* the instruction itself: a leaf, or one that was interrupted */
	OP_FRAME_RETURN, /* a return address, named after the byte before it */
	OP_FRAME_DATA,   /* a data address */
	/* The rest have no image, and an offset of 0. */
	OP_FRAME_UNKNOWN,    /* in no mapping: [unknown] */
	OP_FRAME_CUT,        /* [cut]; only outermost */
	OP_FRAME_OVER_LIMIT, /* [over limit] */
	OP_FRAME_KERNEL,     /* [kernel]: all the kernel's frames, for those who may not see them */
	OP_FRAME_RUNNABLE,   /* [runnable]: off-cpu time spent waiting for a CPU */
};

struct op_frame {
	struct op_image *image;
	uint64_t offset;
	enum op_frame_kind kind;
	enum op_cause cause; /* of an OP_FRAME_UNKNOWN or an OP_FRAME_CUT */
};

/* Part of an image in a process. Where offsets are addresses, `offset` equals `start`. */
struct op_mapping {
	struct op_image *image;
	uint64_t start;
	uint64_t end;
	uint64_t offset;
};

enum {
	OP_STACK_TRACE_MAPPINGS = 64,
	OP_MAX_STACK_BYTES = 60 << 10, /* the largest backtrace_bytes */
};

/* How much of a stack the kernel was asked for. Each is 0 if it is not known. */
struct op_capture_limits {
	uint32_t stack_bytes;
	uint32_t max_stack; /* entries of a call chain, without its markers */
};

/* One sample's stack. It borrows its images from the tasks, until their next change. */
struct op_stack_trace {
	uint32_t count; /* at least 1 */
	uint32_t mapping_count;
	enum op_cause cut; /* why the stack does not reach its root, if it does not */
	struct op_mapping
		mappings[OP_STACK_TRACE_MAPPINGS]; /* the distinct files and vDSO of `frames` */
	/* Leaf first. Beside the callers there is room for the leaf, [cut] and [runnable]. */
	struct op_frame frames[OP_MAX_DEPTH + 3];
};
