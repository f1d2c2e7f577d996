/*
 * buffer_format=perf. A reader names addresses itself, so frames are turned back into addresses.
 * What it could not name (modules, BPF programs, markers such as [cut], and the whole kernel when
 * addresses are hidden) is declared to it as kernel symbols.
 */
#include "base/id_map.h"
#include "report/format.h"
#include "report/group_keys.h"
#include "report/stream/encoder.h"
#include "report/stream/perf_tasks.h"

/* Where made-up addresses lie: no process and no kernel has code there. */
#define MADE_UP_IMAGES (UINT64_C(1) << 60)
#define MADE_UP_IMAGE_BYTES (UINT64_C(1) << 36)
#define MADE_UP_SYMBOLS (UINT64_C(9) << 60)

enum {
	PAGE = 4096,
	MADE_UP_SYMBOL_BYTES = 16,
};

/* A frame that is written in the kernel's part of a chain. */
struct kernel_frame {
	uint64_t address;
	const char *name; /* in `names`; NULL if it has none, or a reader knows it */
};

struct perf_encoder {
	struct op_encoder base;
	struct op_symbols *symbols;
	struct op_text header;
	uint64_t sample_types[OP_SLOTS];
	bool hide_addresses;
	struct op_perf_place last; /* of the last sample, for what has no place of its own */
	const struct op_event *span_end;
	struct op_labels names; /* of kernel frames; an id gives a made-up address */
	struct op_arena strings;
	struct op_map declared;   /* what a reader has been told: names by address */
	struct op_mapping kernel; /* its own text; empty if unknown or hidden */
	bool kernel_said;
	/* All that follows describes this catalog, to which it holds a reference. */
	struct op_catalog *catalog;
	struct op_perf_tasks tasks;
	struct op_labels images; /* by pointer; an id gives a made-up address */
	struct op_ids places;    /* by frame id: one more than its index in `frames` */
	OP_VECTOR(struct kernel_frame) frames;
	OP_VECTOR(struct op_frame) wanted; /* the last of `frames`, which await their names */
	uint64_t chain[2 * (OP_MAX_DEPTH + 3) + 2]; /* at worst, a marker before every frame */
};

static struct perf_encoder *self(struct op_encoder *encoder)
{
	return CONTAINER_OF(encoder, struct perf_encoder, base);
}

static void forget(struct perf_encoder *encoder)
{
	op_perf_tasks_empty(&encoder->tasks);
	op_labels_free(&encoder->images);
	op_ids_free(&encoder->places);
	encoder->frames.count = 0;
	encoder->wanted.count = 0;
	encoder->kernel.image = NULL;
	if (encoder->catalog)
		op_ref_put(op_catalog_ref(encoder->catalog));
	encoder->catalog = NULL;
}

static bool in_kernel(const struct op_frame *frame)
{
	return frame->image ? op_image_kind(frame->image) == OP_IMAGE_KERNEL
	                    : frame->kind != OP_FRAME_UNKNOWN;
}

static bool is_root_mark(const struct op_frame *frame)
{
	return frame->kind == OP_FRAME_CUT || frame->kind == OP_FRAME_OVER_LIMIT;
}

/* The id of the encoder's own copy of a name, or 0. */
static uint32_t keep_name(struct perf_encoder *encoder, const char *name)
{
	const uint32_t id = op_labels_find(&encoder->names, (struct op_label){ name });
	const char *copy = id ? NULL : op_arena_string(&encoder->strings, name);

	return copy ? op_labels_add(&encoder->names, (struct op_label){ copy }) : id;
}

static bool place_kernel_frame(struct perf_encoder *encoder, const struct op_frame *frame,
                               const struct op_name *name, struct kernel_frame *placed)
{
	const bool real = frame->image && !encoder->hide_addresses;

	if (real && !encoder->kernel.image) {
		const struct op_kernel_text text = op_image_kernel_text(frame->image);

		if (text.start && text.start < text.end)
			encoder->kernel = (struct op_mapping){ frame->image, text.start, text.end,
				                               text.start };
	}
	placed->address = real ? frame->offset : 0;
	if (name->quality != OP_NAME_SYMBOL ||
	    (real && frame->offset >= encoder->kernel.start && frame->offset < encoder->kernel.end))
		return true;
	const uint32_t id = keep_name(encoder, name->symbol);

	if (!id)
		return false;
	placed->name = op_labels_at(&encoder->names, id)->name;
	if (!real)
		placed->address = MADE_UP_SYMBOLS + (uint64_t)id * MADE_UP_SYMBOL_BYTES;
	return true;
}

/* Naming a frame of a file is also what makes its build id known. */
static bool name_wanted(struct perf_encoder *encoder)
{
	const size_t count = encoder->wanted.count;
	const struct op_frame *frames = encoder->wanted.items;
	struct kernel_frame *placed = encoder->frames.items + encoder->frames.count - count;
	AUTO_FREE struct op_name *names = calloc(count, sizeof(*names));
	AUTO_ARENA struct op_arena strings = { 0 };

	encoder->wanted.count = 0;
	if (!names ||
	    op_symbols_name(encoder->symbols, frames, count, OP_NAMES_ONLY, names, &strings) < 0)
		return false;
	for (size_t i = 0; i < count; i++)
		if (in_kernel(&frames[i]) &&
		    !place_kernel_frame(encoder, &frames[i], &names[i], &placed[i]))
			return false;
	return true;
}

static bool want_stack(struct perf_encoder *encoder, struct op_stack stack)
{
	for (uint32_t i = 0; i < stack.count; i++) {
		uint32_t *place = op_ids_at(&encoder->places, stack.frames[i]);

		if (!place)
			return false;
		if (*place)
			continue;
		*place = (uint32_t)encoder->frames.count + 1;
		if (!OP_VECTOR_PUSH(&encoder->frames, (struct kernel_frame){ 0 }) ||
		    !OP_VECTOR_PUSH(&encoder->wanted,
		                    *op_catalog_frame(encoder->catalog, stack.frames[i])))
			return false;
	}
	return true;
}

static int prepare(struct op_encoder *base, const struct op_span *span)
{
	struct perf_encoder *encoder = self(base);
	bool done = true;

	if (encoder->catalog != op_catalog_of(span->catalog)) {
		forget(encoder);
		encoder->catalog = op_catalog_of(op_ref_get(span->catalog));
	}
	encoder->span_end = span->end;
	for (const struct op_event *event = span->first; done && event < span->end;
	     event = op_event_next(event))
		done = want_stack(encoder, op_catalog_stack(encoder->catalog, event->stack));
	if (done && (!encoder->wanted.count || name_wanted(encoder)))
		return 0;
	forget(encoder);
	return -ENOMEM;
}

/* A BPF program or a module may lie where another did, and perf keeps a name until it is gone. */
static void declare(struct perf_encoder *encoder, uint64_t address, const char *name)
{
	const char *said = op_map_get(&encoder->declared, address);

	if (said == name)
		return;
	if (said)
		op_perf_ksymbol(&encoder->last, address, op_map_remove(&encoder->declared, address),
		                true);
	if (name) {
		encoder->last.out->failed |= !op_map_put(&encoder->declared, address, (char *)name);
		op_perf_ksymbol(&encoder->last, address, name, false);
	}
}

static uint64_t kernel_address(struct perf_encoder *encoder, uint32_t id)
{
	const struct kernel_frame *frame = &encoder->frames.items[encoder->places.values[id] - 1];

	if (!encoder->kernel_said && encoder->kernel.image) {
		op_perf_map(&encoder->last, &encoder->kernel);
		encoder->kernel_said = true;
	}
	declare(encoder, frame->address, frame->name);
	/* Some readers name a caller after the byte before its address, and some do not. */
	if (op_catalog_frame(encoder->catalog, id)->kind != OP_FRAME_EXACT)
		declare(encoder, frame->address - 1, frame->name);
	return frame->address;
}

/* A mapping that holds the frame. `pc` is its address, or 0 if that is not known. */
static struct op_mapping mapping_of(struct perf_encoder *encoder, const struct op_frame *frame,
                                    struct op_layout layout, uint64_t pc)
{
	const uint64_t offset = frame->offset - (frame->kind == OP_FRAME_RETURN && frame->offset);

	for (uint32_t i = 0; i < layout.count; i++) {
		const struct op_mapping *at = &layout.mappings[i];

		if (at->image == frame->image && offset - at->offset < at->end - at->start &&
		    (!pc || pc - at->start == frame->offset - at->offset))
			return *at;
	}
	if (op_image_kind(frame->image) == OP_IMAGE_ANON) {
		const uint64_t start = offset / PAGE * PAGE;

		return encoder->hide_addresses
		               ? (struct op_mapping){ 0 }
		               : (struct op_mapping){ frame->image, start,
			                              (frame->offset / PAGE + 1) * PAGE, start };
	}
	if (pc && pc % PAGE == frame->offset % PAGE)
		return (struct op_mapping){ frame->image, pc / PAGE * PAGE, pc / PAGE * PAGE + PAGE,
			                    frame->offset / PAGE * PAGE };
	const uint32_t id = op_labels_add(&encoder->images,
	                                  (struct op_label){ .number = (uintptr_t)frame->image });
	const uint64_t start = MADE_UP_IMAGES + id * MADE_UP_IMAGE_BYTES;

	encoder->last.out->failed |= !id;
	if (frame->offset >= MADE_UP_IMAGE_BYTES)
		return (struct op_mapping){ 0 };
	return (struct op_mapping){ frame->image, start, start + MADE_UP_IMAGE_BYTES, 0 };
}

static uint64_t user_address(struct perf_encoder *encoder, struct op_perf_process *process,
                             const struct op_frame *frame, struct op_layout layout, uint64_t pc)
{
	if (!frame->image)
		return pc;
	const struct op_mapping mapping = mapping_of(encoder, frame, layout, pc);

	if (mapping.start >= mapping.end)
		return 0;
	encoder->last.out->failed |=
		!op_perf_tasks_map(&encoder->tasks, process, &encoder->last, &mapping);
	return mapping.start + frame->offset - mapping.offset;
}

/* Writes a finished chain, as struct op_capture describes it. Gives its length. */
static uint32_t make_chain(struct perf_encoder *encoder, struct op_perf_process *process,
                           const struct op_event *event, uint64_t pc)
{
	const struct op_catalog *catalog = encoder->catalog;
	const struct op_stack stack = op_catalog_stack(catalog, event->stack);
	const struct op_layout layout = op_catalog_layout(catalog, event->layout);
	uint64_t *word = encoder->chain;
	uint32_t at = 0;

	for (; at < stack.count; at++) {
		const struct op_frame *frame = op_catalog_frame(catalog, stack.frames[at]);

		if (!in_kernel(frame) || (at && is_root_mark(frame)))
			break;
		if (!at)
			*word++ = PERF_CONTEXT_KERNEL;
		*word++ = kernel_address(encoder, stack.frames[at]);
	}
	*word++ = PERF_CONTEXT_USER;
	*word++ = PERF_CONTEXT_USER;
	for (; at < stack.count; at++) {
		const struct op_frame *frame = op_catalog_frame(catalog, stack.frames[at]);

		if (in_kernel(frame)) {
			*word++ = PERF_CONTEXT_KERNEL;
			*word++ = kernel_address(encoder, stack.frames[at]);
			continue;
		}
		if (frame->kind != OP_FRAME_RETURN && word[-1] != PERF_CONTEXT_USER)
			*word++ = PERF_CONTEXT_USER;
		*word++ = user_address(encoder, process, frame, layout, at ? 0 : pc);
	}
	return (uint32_t)(word - encoder->chain);
}

static void write_event(struct op_encoder *base, const struct op_event *event, struct op_text *out)
{
	struct perf_encoder *encoder = self(base);
	const struct op_catalog *catalog = encoder->catalog;
	const struct op_frame *leaf =
		op_catalog_frame(catalog, op_catalog_stack(catalog, event->stack).frames[0]);
	const uint64_t pc = encoder->hide_addresses ? 0 : event->pc;

	encoder->last = (struct op_perf_place){ out,        event->time, event->pid,
		                                event->tid, event->cpu,  event->slot };
	struct op_perf_process *process = op_perf_tasks_enter(
		&encoder->tasks, &encoder->last, op_catalog_context(catalog, event->context),
		leaf->kind == OP_FRAME_UNKNOWN ? pc : 0);

	if (!process) {
		out->failed = true;
		return;
	}
	const uint32_t length = make_chain(encoder, process, event, pc);
	const bool kernel = in_kernel(leaf);

	op_perf_sample(out, event,
	               &(struct op_perf_sample){ encoder->sample_types[event->slot],
	                                         encoder->chain[kernel ? 1 : 2], kernel,
	                                         encoder->chain, length });
	if (op_event_next(event) == encoder->span_end)
		op_perf_flush(out);
}

static void begin(struct op_encoder *base, struct op_text *out)
{
	op_text_bytes(out, self(base)->header.data, self(base)->header.size);
}

static void write_lost(struct op_encoder *base, uint64_t count, struct op_text *out)
{
	self(base)->last.out = out;
	op_perf_lost(&self(base)->last, count);
}

static void encoder_free(struct op_encoder *base)
{
	struct perf_encoder *encoder = self(base);

	forget(encoder);
	op_text_free(&encoder->header);
	op_labels_free(&encoder->names);
	op_arena_free(&encoder->strings);
	op_map_free(&encoder->declared);
	free(encoder->frames.items);
	free(encoder->wanted.items);
	free(encoder);
}

struct op_encoder *op_perf_encoder_new(struct op_symbols *symbols, const struct op_facts *facts)
{
	static const struct op_encoder_ops ops = {
		.begin = begin,
		.prepare = prepare,
		.event = write_event,
		.lost = write_lost,
		.free = encoder_free,
	};
	struct perf_encoder *encoder = calloc(1, sizeof(*encoder));

	if (!encoder)
		return NULL;
	encoder->base.ops = &ops;
	encoder->symbols = symbols;
	encoder->hide_addresses = facts->hide_addresses;
	encoder->last.time = facts->start_ns;
	for (uint32_t slot = OP_SLOTS; slot--;) {
		encoder->sample_types[slot] = op_perf_sample_type(facts, slot);
		if (op_slot_samples(&facts->slots[slot]))
			encoder->last.slot = slot;
	}
	op_perf_begin(&encoder->header, facts);
	if (!encoder->header.failed)
		return &encoder->base;
	encoder_free(&encoder->base);
	return NULL;
}
