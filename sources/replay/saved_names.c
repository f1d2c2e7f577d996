#include "sources/replay/saved_names.h"

#define MAX_RECORD_BYTES (1024 * MIB)

enum {
	IMAGES_MAX = 1 << 20,
	IMAGE_KINDS = 5,
};

/* Each reader returns 0, -EINVAL or -ENOMEM. */

static bool is_id(uint32_t id, size_t count)
{
	return id && id <= count;
}

/* Returns NULL, and fails the cursor, unless there is such a string or it is an optional 0. */
static const char *take_string_id(const struct op_saved_names *names, struct op_cursor *in,
                                  bool optional)
{
	const uint32_t id = op_cursor_u32(in);

	if (is_id(id, names->strings.count))
		return names->strings.items[id - 1];
	in->failed |= id || !optional;
	return NULL;
}

static int take_string(struct op_saved_names *names, struct op_cursor in)
{
	const char *string = op_arena_string(&names->arena, op_cursor_string(&in));

	if (in.failed)
		return -EINVAL;
	return string && OP_VECTOR_PUSH(&names->strings, string) ? 0 : -ENOMEM;
}

static int take_image(struct op_saved_names *names, struct op_cursor in)
{
	struct op_saved_image image = { .kind = op_cursor_u32(&in) };

	image.path = take_string_id(names, &in, false);
	op_cursor_copy(&in, &image.build_id, sizeof(image.build_id));
	if (in.left >= sizeof(image.modified_ns))
		image.modified_ns = op_cursor_u64(&in);
	if (in.failed || image.kind >= IMAGE_KINDS || image.build_id.size > OP_BUILD_ID_MAX ||
	    names->images.count == IMAGES_MAX)
		return -EINVAL;
	memset(image.build_id.bytes + image.build_id.size, 0,
	       OP_BUILD_ID_MAX - image.build_id.size);
	return OP_VECTOR_PUSH(&names->images, image) ? 0 : -ENOMEM;
}

/* Whether a frame of this role may have an image, or lack one. */
static bool role_fits(enum op_frame_role role, bool has_image)
{
	switch (role) {
	case OP_FRAME_EXACT:
	case OP_FRAME_RETURN:
		return has_image;
	case OP_FRAME_UNKNOWN:
	case OP_FRAME_CUT:
	case OP_FRAME_OVER_LIMIT:
	case OP_FRAME_KERNEL:
	case OP_FRAME_RUNNABLE:
	case OP_FRAME_BLOCKED:
		return !has_image;
	case OP_FRAME_DATA:
		break;
	}
	return false;
}

static int take_frame(struct op_saved_names *names, struct op_cursor in)
{
	const uint64_t offset = op_cursor_u64(&in);
	const uint32_t image = op_cursor_u32(&in);
	const uint32_t role = op_cursor_u32(&in);
	const uint32_t type = op_cursor_u32(&in);

	if (in.failed || image > names->images.count || role > UINT8_MAX ||
	    !role_fits((enum op_frame_role)role, image) || type > OP_FRAME_TYPE_RUNTIME)
		return -EINVAL;
	const struct op_saved_frame frame = {
		.offset = image ? offset : 0,
		.image = image,
		.role = (enum op_frame_role)role,
		.type = (enum op_frame_type)type,
		.name = { .real.function = "[unknown]", .quality = OP_NAME_UNKNOWN },
	};

	return OP_VECTOR_PUSH(&names->frames, frame) ? 0 : -ENOMEM;
}

static int take_name(struct op_saved_names *names, struct op_cursor in)
{
	const uint32_t frame = op_cursor_u32(&in);
	const uint32_t quality = op_cursor_u32(&in);
	const bool lines_failed = op_cursor_u32(&in);
	const uint32_t count = op_cursor_u32(&in);

	if (!is_id(frame, names->frames.count) || quality > OP_NAME_UNKNOWN ||
	    !is_id(count, OP_SAVED_LOCATIONS_MAX))
		return -EINVAL;
	struct op_location *locations = op_arena_alloc(&names->arena, count * sizeof(*locations));

	if (!locations)
		return -ENOMEM;
	for (uint32_t i = 0; i < count; i++) {
		locations[i] = (struct op_location){ take_string_id(names, &in, false) };
		locations[i].file = take_string_id(names, &in, true);
		locations[i].line = op_cursor_u32(&in);
	}
	if (in.failed)
		return -EINVAL;
	names->frames.items[frame - 1].name = (struct op_name){
		.real = locations[count - 1],
		.inlined = locations,
		.inlined_count = count - 1,
		.quality = (enum op_name_quality)quality,
		.line_cause = lines_failed ? OP_CAUSE_RECORDED_UNKNOWN : OP_CAUSE_NONE,
		.lacks_scope = in.left && op_cursor_u32(&in),
	};
	return 0;
}

static int take_stack(struct op_saved_names *names, struct op_cursor in)
{
	const uint32_t count = op_cursor_u32(&in);
	const uint8_t *bytes = op_cursor_take_array(&in, count, sizeof(uint32_t));

	if (in.failed || !is_id(count, ARRAY_SIZE(((struct op_stack_trace *)NULL)->frames)))
		return -EINVAL;
	const uint32_t *frames = op_arena_copy(&names->arena, bytes, count * sizeof(*frames));

	if (!frames)
		return -ENOMEM;
	for (uint32_t i = 0; i < count; i++)
		if (!is_id(frames[i], names->frames.count) ||
		    (i + 1 < count && names->frames.items[frames[i] - 1].role == OP_FRAME_CUT))
			return -EINVAL;
	return OP_VECTOR_PUSH(&names->stacks, (struct op_saved_stack){ frames, count }) ? 0
	                                                                                : -ENOMEM;
}

static int take_start(struct op_saved_names *names, struct op_cursor in)
{
	names->start_ns = op_cursor_u64(&in);
	return in.failed ? -EINVAL : 0;
}

int op_saved_names_take(struct op_saved_names *names, struct op_cursor body, struct op_error *err)
{
	static int (*const readers[])(struct op_saved_names *, struct op_cursor) = {
		[OP_SAVED_STRING] = take_string, [OP_SAVED_IMAGE] = take_image,
		[OP_SAVED_FRAME] = take_frame,   [OP_SAVED_NAME] = take_name,
		[OP_SAVED_STACK] = take_stack,   [OP_SAVED_START] = take_start,
	};
	const uint32_t magic = op_cursor_u32(&body);
	const uint32_t kind = op_cursor_u32(&body);

	if (magic != OP_SAVED_MAGIC || !is_id(kind, ARRAY_SIZE(readers) - 1))
		return 0;
	names->record_bytes += body.left;
	if (names->record_bytes > MAX_RECORD_BYTES)
		return op_fail(err, E2BIG,
		               "the recording has over 1 GiB of names and stacks; record for less "
		               "time");
	const int status = readers[kind](names, body);

	if (status == -EINVAL)
		return op_fail(err, EINVAL,
		               "the recording is damaged: its names are malformed; copy or record "
		               "it again");
	return status < 0 ? op_fail_memory(err) : 0;
}

void op_saved_names_free(struct op_saved_names *names)
{
	free(names->strings.items);
	free(names->images.items);
	free(names->frames.items);
	free(names->stacks.items);
	op_arena_free(&names->arena);
}

void op_saved_names_apply(const struct op_saved_names *names, struct op_cursor record,
                          struct op_sample *sample, struct op_section_buffer *buffer)
{
	struct op_saved_trailer trailer;

	if (!names->stacks.count)
		return;
	struct op_cursor before = op_cursor_split(&record, record.left - sizeof(trailer));

	op_cursor_copy(&record, &trailer, sizeof(trailer));
	if (trailer.magic != OP_SAVED_TRAILER_MAGIC || !is_id(trailer.stack, names->stacks.count))
		return;
	if (!sample->sections)
		sample->sections = op_sections_start(buffer);
	struct op_saved_stack_section *section =
		op_sections_add(sample->sections, OP_SECTION_SAVED_STACK, sizeof(*section));

	if (!section)
		return;
	*section =
		(struct op_saved_stack_section){ trailer.stack, sample->capture.chain_count > 0 };
	sample->capture = (struct op_capture){ 0 };
	sample->pc = trailer.pc ?: sample->pc;
	sample->flags =
		(uint16_t)((sample->flags & ~OP_SAVED_FLAGS) | (trailer.flags & OP_SAVED_FLAGS));
	if (trailer.flags & OP_SAVED_HELD) {
		op_cursor_take(&before, before.left - sizeof(uint64_t));
		op_sections_add_held(sample->sections, op_cursor_u64(&before));
	}
}
