#include "report/stream/perf_names.h"

#include <linux/perf_event.h>

#include "base/saved_names.h"

static void add_u32(struct op_text *out, uint32_t value)
{
	op_text_bytes(out, &value, sizeof(value));
}

static size_t open_record(struct op_text *out, enum op_saved_record kind)
{
	const size_t start = out->size;

	op_text_bytes(out, &(struct perf_event_header){ OP_SAVED_RECORD_TYPE },
	              sizeof(struct perf_event_header));
	add_u32(out, OP_SAVED_MAGIC);
	add_u32(out, kind);
	return start;
}

static void set_size(struct op_text *out, size_t start)
{
	const uint16_t size = (uint16_t)(out->size - start);

	if (!out->failed)
		memcpy(out->data + start + offsetof(struct perf_event_header, size), &size,
		       sizeof(size));
}

static void close_record(struct op_text *out, size_t start)
{
	static const uint8_t zeroes[OP_SAVED_RECORD_MIN];
	const size_t used = out->size - start;

	op_text_bytes(out, zeroes,
	              used < sizeof(zeroes) ? sizeof(zeroes) - used : -used % sizeof(uint64_t));
	set_size(out, start);
}

/* Returns the id of a string, which the stream then has; 0 for NULL. No record may be open. */
static uint32_t string_id(struct op_perf_names *names, const char *string)
{
	struct op_text *out = &names->pending;

	if (!string)
		return 0;
	uint32_t id = op_group_keys_find(&names->strings, (struct op_group_key){ string });

	if (id)
		return names->old_strings + id;
	const char *copy = op_arena_string(&names->string_bytes, string);
	const size_t start = open_record(out, OP_SAVED_STRING);

	id = copy ? op_group_keys_add(&names->strings, (struct op_group_key){ copy }) : 0;
	out->failed |= !id;
	op_text_bytes(out, string, strnlen(string, OP_SAVED_STRING_MAX));
	op_text_char(out, '\0');
	close_record(out, start);
	return names->old_strings + id;
}

/* Scripts have no file of code, and a stream has no other date to hold their text against. */
static uint64_t built_at(const struct op_perf_names *names, const struct op_image *image)
{
	return op_image_modified(image)
	               ?: (op_image_kind(image) == OP_IMAGE_RUNTIME ? names->start_epoch_ns : 0);
}

static uint32_t image_id(struct op_perf_names *names, const struct op_image *image)
{
	const size_t known = names->images.list.count;
	const uint32_t id = op_group_keys_add(&names->images,
	                                      (struct op_group_key){ .number = (uintptr_t)image });
	struct op_text *out = &names->pending;

	out->failed |= !id;
	if (id > known) {
		const struct op_build_id build_id = op_image_build_id(image);
		const uint32_t path = string_id(names, op_image_path(image));
		const size_t start = open_record(out, OP_SAVED_IMAGE);

		add_u32(out, op_image_kind(image));
		add_u32(out, path);
		op_text_bytes(out, &build_id, sizeof(build_id));
		op_text_bytes(out, &(uint64_t){ built_at(names, image) }, sizeof(uint64_t));
		close_record(out, start);
	}
	return names->old_images + id;
}

static void add_frame(struct op_perf_names *names, const struct op_frame *frame)
{
	const uint32_t image = frame->image ? image_id(names, frame->image) : 0;
	const bool is_address = image && (op_image_kind(frame->image) == OP_IMAGE_KERNEL ||
	                                  op_image_kind(frame->image) == OP_IMAGE_ANON);
	const uint64_t offset = is_address && names->hide_addresses ? 0 : frame->offset;
	struct op_text *out = &names->pending;
	const size_t start = open_record(out, OP_SAVED_FRAME);

	op_text_bytes(out, &offset, sizeof(offset));
	add_u32(out, image);
	add_u32(out, frame->role);
	add_u32(out, frame->type);
	close_record(out, start);
}

/* Writes the name of the frame at `index`, unless it is none or the stream has it already. */
static void add_name(struct op_perf_names *names, size_t index, const struct op_name *name)
{
	const uint32_t count = MIN(op_name_count(name), OP_SAVED_LOCATIONS_MAX);
	struct op_text *out = &names->pending;
	uint32_t fields[5 + 3 * OP_SAVED_LOCATIONS_MAX];
	uint32_t *field = fields;

	if (!names->frames.frames.items[index].image || name->quality == OP_NAME_UNKNOWN)
		return;
	*field++ = names->old_frames + (uint32_t)index + 1;
	*field++ = name->quality;
	*field++ = name->line_cause != OP_CAUSE_NONE;
	*field++ = count;
	for (uint32_t i = op_name_count(name) - count; i < op_name_count(name); i++) {
		const struct op_location *location = op_name_location(name, i);

		*field++ = string_id(names, location->function);
		*field++ = string_id(names, location->file);
		*field++ = location->line;
	}
	if (name->lacks_scope)
		*field++ = 1;
	const size_t size = (size_t)(field - fields) * sizeof(*field);
	const uint64_t hash = op_hash_bytes(fields, size);

	if (names->name_hashes.items[index] == hash)
		return;
	const size_t start = open_record(out, OP_SAVED_NAME);

	names->name_hashes.items[index] = hash;
	op_text_bytes(out, fields, size);
	close_record(out, start);
}

/* Names the frames from `first` on, and declares those that are new. */
static void name_frames(struct op_perf_names *names, size_t first)
{
	const struct op_frame *frames = names->frames.frames.items;
	const size_t end = names->frames.frames.count;

	if (first == end)
		return;
	AUTO_FREE struct op_name *found = calloc(end - first, sizeof(*found));
	AUTO_ARENA struct op_arena strings = { 0 };

	if (!found || !OP_VECTOR_RESERVE(&names->name_hashes, end) || !names->name_hashes.items ||
	    op_symbolize(names->symbolizer, frames + first, end - first, OP_NAMES_AND_LINES, found,
	                 &strings) < 0) {
		names->pending.failed = true;
		return;
	}
	for (size_t index = first; index < end; index++) {
		if (index == names->name_hashes.count) {
			names->name_hashes.items[names->name_hashes.count++] = 0;
			add_frame(names, &frames[index]);
		}
		add_name(names, index, &found[index - first]);
	}
}

static void add_stack(struct op_perf_names *names, struct op_stack stack)
{
	struct op_text *out = &names->pending;
	const size_t start = open_record(out, OP_SAVED_STACK);

	add_u32(out, stack.count);
	for (uint32_t i = 0; i < stack.count; i++)
		add_u32(out, names->old_frames + 1 +
		                     op_frame_table_index(&names->frames, stack.frames[i]));
	close_record(out, start);
}

void op_perf_names_add_start(struct op_perf_names *names, uint64_t time)
{
	const size_t start = open_record(&names->pending, OP_SAVED_START);

	op_text_bytes(&names->pending, &time, sizeof(time));
	close_record(&names->pending, start);
}

bool op_perf_names_prepare(struct op_perf_names *names, const struct op_span *span)
{
	const struct op_stack_store *store = op_stack_store_of(span->store);
	uint32_t written = names->stack_count;
	const struct op_buffered_sample *at;

	for (at = span->first; at < span->end; at = op_buffered_sample_next(at)) {
		uint32_t *id = op_id_map_at(&names->stacks, at->stack);

		if (!id)
			return false;
		if (*id)
			continue;
		const struct op_stack stack = op_stack_store_stack(store, at->stack);

		*id = ++names->stack_count;
		for (uint32_t i = 0; i < stack.count; i++)
			if (!op_frame_table_add(&names->frames, store, stack.frames[i]))
				return false;
	}
	name_frames(names, names->name_hashes.count);
	for (at = span->first; written < names->stack_count; at = op_buffered_sample_next(at)) {
		if (op_id_map_get(&names->stacks, at->stack) <= written)
			continue;
		add_stack(names, op_stack_store_stack(store, at->stack));
		written++;
	}
	return !names->pending.failed;
}

void op_perf_names_refresh(struct op_perf_names *names)
{
	name_frames(names, 0);
}

void op_perf_names_forget(struct op_perf_names *names)
{
	names->old_strings += (uint32_t)names->strings.list.count;
	names->old_images += (uint32_t)names->images.list.count;
	names->old_frames += (uint32_t)names->name_hashes.count;
	names->name_hashes.count = 0;
	op_group_keys_free(&names->strings);
	op_arena_free(&names->string_bytes);
	op_group_keys_free(&names->images);
	op_frame_table_free(&names->frames);
	op_id_map_free(&names->stacks);
}

void op_perf_names_free(struct op_perf_names *names)
{
	op_perf_names_forget(names);
	free(names->name_hashes.items);
	op_text_free(&names->pending);
}

void op_perf_names_flush(struct op_perf_names *names, struct op_text *out)
{
	out->failed |= names->pending.failed;
	if (names->pending.size)
		op_text_bytes(out, names->pending.data, names->pending.size);
	names->pending.size = 0;
}

void op_perf_names_end_sample(const struct op_perf_names *names,
                              const struct op_buffered_sample *buffered, struct op_text *out,
                              size_t start)
{
	const uint64_t held = op_held_ns_of(op_buffered_sections(buffered));
	const struct op_saved_trailer trailer = {
		.pc = names->hide_addresses ? 0 : buffered->pc,
		.stack = op_id_map_get(&names->stacks, buffered->stack),
		.flags = (buffered->flags & OP_SAVED_FLAGS) | (held ? OP_SAVED_HELD : 0),
		.magic = OP_SAVED_TRAILER_MAGIC,
	};

	if (held)
		op_text_bytes(out, &held, sizeof(held));
	op_text_bytes(out, &trailer, sizeof(trailer));
	set_size(out, start);
}
