/*
 * buffer_format=perf. A reader names addresses itself, so frames are turned back into addresses.
 * What it could not name (modules, BPF programs, markers such as [cut], and the whole kernel when
 * addresses are hidden, and the functions of languages) is declared to it as kernel symbols. Our
 * own replay goes by the records of perf_names.c instead.
 */
#include "base/id_map.h"
#include "report/format.h"
#include "report/group_keys.h"
#include "report/stream/encoder.h"
#include "report/stream/perf_names.h"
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
	struct op_symbolizer *symbolizer;
	struct op_text header;
	uint64_t sample_types[OP_COUNTERS];
	uint32_t reads[OP_COUNTERS];
	uint32_t with_fields;                  /* as bits by counter */
	uint64_t totals[OP_NUMBERED_COUNTERS]; /* perf takes the differences itself */
	uint64_t ends[2 * OP_BRANCHES_MAX];
	bool hide_addresses;
	struct op_perf_sample_id last; /* of the last sample, for what has no place of its own */
	const struct op_buffered_sample *span_end;
	struct op_group_keys names; /* of kernel frames; an id gives a made-up address */
	struct op_arena strings;
	struct op_map declared;   /* what a reader has been told: names by address */
	struct op_mapping kernel; /* its own text; empty if unknown or hidden */
	bool kernel_said;
	struct op_perf_names saved;
	/* All that follows describes this stack store, to which it holds a reference. */
	struct op_stack_store *store;
	struct op_perf_tasks tasks;
	struct op_group_keys images; /* by pointer; an id gives a made-up address */
	struct op_id_map index;      /* by frame id: one more than its index in `frames` */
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
	op_perf_names_forget(&encoder->saved);
	op_perf_tasks_empty(&encoder->tasks);
	op_group_keys_free(&encoder->images);
	op_id_map_free(&encoder->index);
	encoder->frames.count = 0;
	encoder->wanted.count = 0;
	encoder->kernel.image = NULL;
	if (encoder->store)
		op_ref_put(op_stack_store_ref(encoder->store));
	encoder->store = NULL;
}

/* Whether the frame is written in the kernel's context. */
static bool in_kernel(const struct op_frame *frame)
{
	if (!frame->image)
		return frame->role != OP_FRAME_UNKNOWN;
	return op_image_kind(frame->image) == OP_IMAGE_KERNEL ||
	       op_image_kind(frame->image) == OP_IMAGE_RUNTIME;
}

static bool is_root_mark(const struct op_frame *frame)
{
	return frame->role == OP_FRAME_CUT || frame->role == OP_FRAME_OVER_LIMIT;
}

/* The id of the encoder's own copy of a name, or 0. */
static uint32_t keep_name(struct perf_encoder *encoder, const char *name)
{
	const uint32_t id = op_group_keys_find(&encoder->names, (struct op_group_key){ name });
	const char *copy = id ? NULL : op_arena_string(&encoder->strings, name);

	return copy ? op_group_keys_add(&encoder->names, (struct op_group_key){ copy }) : id;
}

static bool place_kernel_frame(struct perf_encoder *encoder, const struct op_frame *frame,
                               const struct op_name *name, struct kernel_frame *placed)
{
	const bool real = frame->image && op_image_kind(frame->image) == OP_IMAGE_KERNEL &&
	                  !encoder->hide_addresses;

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
	const uint32_t id = keep_name(encoder, name->real.function);

	if (!id)
		return false;
	placed->name = op_group_keys_at(&encoder->names, id)->name;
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
	    op_symbolize(encoder->symbolizer, frames, count, OP_NAMES_ONLY, names, &strings) < 0)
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
		uint32_t *sample_id = op_id_map_at(&encoder->index, stack.frames[i]);

		if (!sample_id)
			return false;
		if (*sample_id)
			continue;
		*sample_id = (uint32_t)encoder->frames.count + 1;
		if (!OP_VECTOR_PUSH(&encoder->frames, (struct kernel_frame){ 0 }) ||
		    !OP_VECTOR_PUSH(&encoder->wanted,
		                    *op_stack_store_frame(encoder->store, stack.frames[i])))
			return false;
	}
	return true;
}

static bool want_sample(struct perf_encoder *encoder, const struct op_buffered_sample *buffered)
{
	const struct op_section section =
		op_sections_find(op_buffered_sections(buffered), OP_SECTION_BRANCHES);
	const struct op_branch *branches = section.data;

	for (size_t i = 0; i < section.size / sizeof(*branches); i++)
		if (!want_stack(encoder, op_stack_store_stack(encoder->store, branches[i].stack)))
			return false;
	return want_stack(encoder, op_stack_store_stack(encoder->store, buffered->stack));
}

static int prepare(struct op_encoder *base, const struct op_span *span)
{
	struct perf_encoder *encoder = self(base);
	bool done = true;

	if (encoder->store != op_stack_store_of(span->store)) {
		op_perf_names_refresh(&encoder->saved);
		forget(encoder);
		encoder->store = op_stack_store_of(op_ref_get(span->store));
	}
	encoder->span_end = span->end;
	for (const struct op_buffered_sample *buffered = span->first; done && buffered < span->end;
	     buffered = op_buffered_sample_next(buffered))
		done = want_sample(encoder, buffered);
	if (done && (!encoder->wanted.count || name_wanted(encoder)) &&
	    op_perf_names_prepare(&encoder->saved, span))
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
	const struct kernel_frame *frame = &encoder->frames.items[encoder->index.values[id] - 1];

	if (!encoder->kernel_said && encoder->kernel.image) {
		op_perf_map(&encoder->last, &encoder->kernel);
		encoder->kernel_said = true;
	}
	declare(encoder, frame->address, frame->name);
	/* Some readers name a caller after the byte before its address, and some do not. */
	if (op_stack_store_frame(encoder->store, id)->role != OP_FRAME_EXACT)
		declare(encoder, frame->address - 1, frame->name);
	return frame->address;
}

/* A mapping that holds the frame. `pc` is its address, or 0 if that is not known. */
static struct op_mapping mapping_of(struct perf_encoder *encoder, const struct op_frame *frame,
                                    struct op_mapping_set mapping_set, uint64_t pc)
{
	const uint64_t offset = frame->offset - (frame->role == OP_FRAME_RETURN && frame->offset);

	for (uint32_t i = 0; i < mapping_set.count; i++) {
		const struct op_mapping *at = &mapping_set.mappings[i];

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
	const uint32_t id = op_group_keys_add(
		&encoder->images, (struct op_group_key){ .number = (uintptr_t)frame->image });
	const uint64_t start = MADE_UP_IMAGES + id * MADE_UP_IMAGE_BYTES;

	encoder->last.out->failed |= !id;
	if (frame->offset >= MADE_UP_IMAGE_BYTES)
		return (struct op_mapping){ 0 };
	return (struct op_mapping){ frame->image, start, start + MADE_UP_IMAGE_BYTES, 0 };
}

static uint64_t user_address(struct perf_encoder *encoder, struct op_perf_process *process,
                             const struct op_frame *frame, struct op_mapping_set mapping_set,
                             uint64_t pc)
{
	if (!frame->image)
		return pc;
	const struct op_mapping mapping = mapping_of(encoder, frame, mapping_set, pc);

	if (mapping.start >= mapping.end)
		return 0;
	encoder->last.out->failed |=
		!op_perf_tasks_map(&encoder->tasks, process, &encoder->last, &mapping);
	return mapping.start + frame->offset - mapping.offset;
}

/* Writes a finished chain, as struct op_capture describes it. Returns its length. */
static uint32_t make_chain(struct perf_encoder *encoder, struct op_perf_process *process,
                           const struct op_buffered_sample *buffered, uint64_t pc)
{
	const struct op_stack_store *store = encoder->store;
	const struct op_stack stack = op_stack_store_stack(store, buffered->stack);
	const struct op_mapping_set mapping_set =
		op_stack_store_mapping_set(store, buffered->mapping_set);
	uint64_t *word = encoder->chain;
	uint32_t at = 0;
	bool after_kernel = false;

	for (; at < stack.count; at++) {
		const struct op_frame *frame = op_stack_store_frame(store, stack.frames[at]);

		if (!in_kernel(frame) || (at && is_root_mark(frame)))
			break;
		if (!at)
			*word++ = PERF_CONTEXT_KERNEL;
		*word++ = kernel_address(encoder, stack.frames[at]);
	}
	*word++ = PERF_CONTEXT_USER;
	*word++ = PERF_CONTEXT_USER;
	for (; at < stack.count; at++) {
		const struct op_frame *frame = op_stack_store_frame(store, stack.frames[at]);

		if (in_kernel(frame)) {
			*word++ = PERF_CONTEXT_KERNEL;
			*word++ = kernel_address(encoder, stack.frames[at]);
			after_kernel = true;
			continue;
		}
		if (after_kernel ||
		    (frame->role != OP_FRAME_RETURN && word[-1] != PERF_CONTEXT_USER))
			*word++ = PERF_CONTEXT_USER;
		after_kernel = false;
		*word++ = user_address(encoder, process, frame, mapping_set, at ? 0 : pc);
	}
	return (uint32_t)(word - encoder->chain);
}

/* Tells a reader of the mappings that branches lie in, and adds up the group's counts. */
static void take_extras(struct perf_encoder *encoder, struct op_perf_process *process,
                        const struct op_buffered_sample *buffered)
{
	const struct op_stack_store *store = encoder->store;
	const struct op_sections *sections = op_buffered_sections(buffered);
	const struct op_section counts = op_sections_find(sections, OP_SECTION_COUNTS);
	const struct op_section branches = op_sections_find(sections, OP_SECTION_BRANCHES);

	for (size_t i = 0; i < counts.size / sizeof(struct op_group_count); i++) {
		const struct op_group_count *count = (const struct op_group_count *)counts.data + i;

		encoder->totals[count->counter] += count->value;
	}
	for (size_t i = 0; i < branches.size / sizeof(struct op_branch) * 2; i++) {
		const struct op_branch *branch = (const struct op_branch *)branches.data + i / 2;
		const struct op_stack ends = op_stack_store_stack(store, branch->stack);
		const uint32_t id = ends.frames[i % 2 ? ends.count - 1 : 0];
		const struct op_frame *frame = op_stack_store_frame(store, id);
		const uint64_t address = encoder->hide_addresses ? 0
		                         : i % 2                 ? branch->to
		                                                 : branch->from;
		const uint64_t placed =
			in_kernel(frame) ? kernel_address(encoder, id)
					 : user_address(encoder, process, frame,
		                                        op_stack_store_mapping_set(
								store, buffered->mapping_set),
		                                        address);

		encoder->ends[i] = encoder->hide_addresses ? placed : address;
	}
}

static void write_event(struct op_encoder *base, const struct op_buffered_sample *buffered,
                        struct op_text *out)
{
	struct perf_encoder *encoder = self(base);
	const struct op_stack_store *store = encoder->store;
	const struct op_frame *leaf =
		op_stack_store_frame(store, op_stack_store_stack(store, buffered->stack).frames[0]);
	const uint64_t pc = encoder->hide_addresses ? 0 : buffered->pc;

	encoder->last =
		(struct op_perf_sample_id){ out,           buffered->time, buffered->pid,
		                            buffered->tid, buffered->cpu,  buffered->counter };
	struct op_perf_process *process =
		op_perf_tasks_enter(&encoder->tasks, &encoder->last,
	                            op_stack_store_task_info(store, buffered->task_info),
	                            leaf->role == OP_FRAME_UNKNOWN ? pc : 0);

	if (!process) {
		out->failed = true;
		return;
	}
	const uint32_t length = make_chain(encoder, process, buffered, pc);
	const bool kernel = in_kernel(leaf);

	if (buffered->flags & OP_SAMPLE_SECTIONS)
		take_extras(encoder, process, buffered);
	op_perf_names_flush(&encoder->saved, out);
	const size_t start = out->size;

	op_perf_sample(out, buffered,
	               &(struct op_perf_sample){
			       encoder->sample_types[buffered->counter],
			       encoder->chain[kernel ? 1 : 2], kernel, encoder->chain, length,
			       encoder->reads[buffered->counter], encoder->totals, encoder->ends,
			       encoder->with_fields >> buffered->counter & 1 });
	op_perf_names_end_sample(&encoder->saved, buffered, out, start);
	if (op_buffered_sample_next(buffered) == encoder->span_end)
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

static void pad(struct op_encoder *base UNUSED, struct op_text *out)
{
	op_perf_flush(out);
}

static void end(struct op_encoder *base, struct op_text *out)
{
	op_perf_names_refresh(&self(base)->saved);
	op_perf_names_flush(&self(base)->saved, out);
}

static void encoder_free(struct op_encoder *base)
{
	struct perf_encoder *encoder = self(base);

	forget(encoder);
	op_perf_names_free(&encoder->saved);
	op_text_free(&encoder->header);
	op_group_keys_free(&encoder->names);
	op_arena_free(&encoder->strings);
	op_map_free(&encoder->declared);
	free(encoder->frames.items);
	free(encoder->wanted.items);
	free(encoder);
}

struct op_encoder *op_perf_encoder_new(struct op_symbolizer *symbolizer,
                                       const struct op_run_stats *stats)
{
	static const struct op_encoder_ops ops = {
		.begin = begin,
		.prepare = prepare,
		.buffered = write_event,
		.lost = write_lost,
		.pad = pad,
		.end = end,
		.free = encoder_free,
	};
	struct perf_encoder *encoder = calloc(1, sizeof(*encoder));

	if (!encoder)
		return NULL;
	encoder->base.ops = &ops;
	encoder->symbolizer = symbolizer;
	encoder->hide_addresses = stats->hide_addresses;
	encoder->saved =
		(struct op_perf_names){ symbolizer, stats->hide_addresses, stats->start_epoch_ns };
	encoder->last.time = stats->start_ns;
	for (uint32_t counter = OP_COUNTERS; counter--;) {
		encoder->sample_types[counter] = op_perf_sample_type(stats, counter);
		encoder->reads[counter] = stats->counters[counter].reads;
		encoder->with_fields |= stats->counters[counter].format.count ? 1U << counter : 0;
		if (op_counter_samples(&stats->counters[counter]))
			encoder->last.counter = counter;
		if (op_unit_has_waits(stats->counters[counter].unit) && !stats->delivered &&
		    !stats->lost_buffer)
			op_perf_names_add_start(&encoder->saved, stats->start_ns);
	}
	op_perf_begin(&encoder->header, stats);
	if (!encoder->header.failed)
		return &encoder->base;
	encoder_free(&encoder->base);
	return NULL;
}
