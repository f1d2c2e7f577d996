/*
 * Stands in for symbols/ in the tests of report/, which include it once. An image is a list of
 * function names, each FUNCTION_BYTES long, and counts its owners.
 */
#pragma once

#include "symbols/symbolizer.h"
#include "tests/unit/unit.h"

#define KERNEL_TEXT UINT64_C(0xffffffff81000000)
#define JIT_CODE UINT64_C(0x7f1234560000)

enum {
	FUNCTION_BYTES = 0x100,
	FUNCTIONS_MAX = 8,
};

struct op_image {
	const char *path;
	enum op_image_kind kind;
	uint64_t base; /* the offset of its first function */
	const char *names[FUNCTIONS_MAX];
	struct op_build_id build_id;
	int owners;
	/*
	 * What is inlined throughout each function, if anything: innermost first, ended by { 0 }.
	 */
	const struct op_location *inlined[FUNCTIONS_MAX];
};

struct op_image *op_image_get(struct op_image *image)
{
	image->owners++;
	return image;
}

void op_image_put(struct op_image *image)
{
	if (image)
		assert_true(image->owners-- > 0);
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
	return image->build_id;
}

/* Only the first function is the kernel's own. */
uint64_t op_image_modified(const struct op_image *image UNUSED)
{
	return 0;
}

struct op_kernel_text op_image_kernel_text(const struct op_image *image)
{
	return (struct op_kernel_text){ image->base, image->base + FUNCTION_BYTES };
}

static inline struct op_name fake_name(const struct op_frame *frame,
                                       enum op_symbolize_detail detail)
{
	static const char *const markers[] = {
		[OP_FRAME_CUT] = "[cut]",
		[OP_FRAME_OVER_LIMIT] = "[over limit]",
		[OP_FRAME_KERNEL] = "[kernel]",
		[OP_FRAME_RUNNABLE] = "[runnable]",
	};

	if (frame->role == OP_FRAME_UNKNOWN)
		return (struct op_name){ .real.function = "[unknown]", .quality = OP_NAME_UNKNOWN };
	if (!frame->image)
		return op_name_of(markers[frame->role]);
	const uint64_t offset =
		frame->offset - frame->image->base - (frame->role == OP_FRAME_RETURN);
	const uint64_t index = offset / FUNCTION_BYTES;

	if (index >= FUNCTIONS_MAX || !frame->image->names[index])
		return (struct op_name){ .real.function = "[unknown]",
			                 .cause = OP_CAUSE_STRIPPED,
			                 .quality = OP_NAME_UNKNOWN };
	struct op_name name = op_name_of(frame->image->names[index]);

	if (detail == OP_NAMES_AND_LINES && frame->image->kind == OP_IMAGE_FILE) {
		name.real.file = "my src/a.c";
		name.real.line = (uint32_t)offset;
	}
	name.inlined = frame->image->inlined[index];
	while (name.inlined && name.inlined[name.inlined_count].function)
		name.inlined_count++;
	return name;
}

int op_symbolize(struct op_symbolizer *symbolizer UNUSED, const struct op_frame *frames,
                 size_t count, enum op_symbolize_detail detail, struct op_name *names,
                 struct op_arena *strings UNUSED)
{
	for (size_t i = 0; i < count; i++)
		names[i] = fake_name(&frames[i], detail);
	return 0;
}

/* A frame in the middle of an image's function. */
static inline struct op_frame in_function(struct op_image *image, uint64_t index)
{
	return (struct op_frame){ image, image->base + index * FUNCTION_BYTES + 16 };
}

/* A trace of these frames, leaf first; the callers become return addresses. */
#define TRACE(trace, ...)                                                                          \
	fill_trace(trace, (struct op_frame[]){ __VA_ARGS__ },                                      \
	           sizeof((struct op_frame[]){ __VA_ARGS__ }) / sizeof(struct op_frame))

static inline struct op_stack_trace *fill_trace(struct op_stack_trace *trace,
                                                const struct op_frame *frames, size_t count)
{
	trace->count = (uint32_t)count;
	for (size_t i = 0; i < count; i++) {
		trace->frames[i] = frames[i];
		if (i && frames[i].image)
			trace->frames[i].role = OP_FRAME_RETURN;
	}
	return trace;
}
