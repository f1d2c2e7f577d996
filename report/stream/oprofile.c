#include "report/stream/oprofile.h"

#include "base/table.h"
#include "profile/stack_store.h"

enum {
	CACHED_COOKIES = 256
};

/* What the stream has said since its last CPU switch, and need not say again. */
struct stated {
	uint64_t exe;
	uint64_t cookie;
	uint32_t cpu;
	uint32_t pid;
	uint32_t tid;
	bool kernel;
	bool has_cpu;
	bool has_mode;
	bool has_task;
	bool has_cookie;
};

struct words_encoder {
	struct op_encoder encoder;
	struct op_cookies *cookies;
	struct op_ref *store; /* held, so that the cache's images stay alive */
	struct cached_cookie {
		const struct op_image *image;
		uint64_t cookie;
	} cache[CACHED_COOKIES];
	struct stated stated;
	bool traces;
	bool hide_addresses;
};

/* A frame as the stream has it. */
struct place {
	uint64_t address;
	uint64_t cookie; /* has no meaning in the kernel */
	bool kernel;
};

static struct words_encoder *words_of(struct op_encoder *encoder)
{
	return CONTAINER_OF(encoder, struct words_encoder, encoder);
}

static void add_word(struct op_text *out, uint64_t word)
{
	op_text_bytes(out, &word, sizeof(word));
}

void op_oprofile_add_code(struct op_text *out, enum op_oprofile_code code)
{
	add_word(out, OP_ESCAPE);
	add_word(out, code);
}

void op_oprofile_add_switch(struct op_text *out, enum op_oprofile_code code, uint64_t operand)
{
	op_oprofile_add_code(out, code);
	add_word(out, operand);
}

static uint64_t cookie_of(struct words_encoder *words, const struct op_image *image)
{
	if (!image || op_image_kind(image) != OP_IMAGE_FILE)
		return OP_NO_COOKIE;
	struct cached_cookie *cached =
		&words->cache[op_hash_mix((uintptr_t)image, 0) % CACHED_COOKIES];

	if (cached->image != image)
		*cached = (struct cached_cookie){ image, op_cookies_add(words->cookies,
			                                                op_image_path(image)) };
	return cached->cookie;
}

/* The vDSO is no file: like anonymous memory, it goes by address. OP_ESCAPE if that is unknown. */
static uint64_t vdso_address(const struct op_mapping_set mapping_set, const struct op_frame *frame)
{
	for (uint32_t i = 0; i < mapping_set.count; i++) {
		const struct op_mapping *mapping = &mapping_set.mappings[i];
		const uint64_t into = frame->offset - mapping->offset;

		if (mapping->image == frame->image && into < mapping->end - mapping->start)
			return mapping->start + into;
	}
	return OP_ESCAPE;
}

/* False if the stream cannot say where the frame is. */
static bool locate(struct words_encoder *words, const struct op_buffered_sample *buffered,
                   const struct op_frame *frame, bool is_leaf, struct place *place)
{
	if (!frame->image) {
		/*
		 * The sample's own address will do for the kernel. One in no mapping is dropped, as
		 * stats/ tells; one whose file there was no room to keep must still show.
		 */
		*place = (struct place){ .address = words->hide_addresses ? 0 : buffered->pc,
			                 .cookie = OP_INVALID_COOKIE,
			                 .kernel = buffered->flags & OP_SAMPLE_KERNEL };
		return is_leaf && (place->kernel || frame->role != OP_FRAME_UNKNOWN) &&
		       place->address != OP_ESCAPE;
	}
	const enum op_image_kind kind = op_image_kind(frame->image);

	*place = (struct place){ .address = frame->offset,
		                 .cookie = cookie_of(words, frame->image),
		                 .kernel = kind == OP_IMAGE_KERNEL };
	if (kind != OP_IMAGE_FILE && words->hide_addresses)
		place->address = 0;
	else if (kind == OP_IMAGE_VDSO && is_leaf && !(buffered->flags & OP_SAMPLE_KERNEL))
		place->address = buffered->pc;
	else if (kind == OP_IMAGE_VDSO)
		place->address =
			vdso_address(op_stack_store_mapping_set(op_stack_store_of(words->store),
		                                                buffered->mapping_set),
		                     frame);
	return place->address != OP_ESCAPE;
}

static void state_cookie(struct stated *stated, const struct place *place, struct op_text *out)
{
	if (place->kernel || (stated->has_cookie && stated->cookie == place->cookie))
		return;
	op_oprofile_add_switch(out, OP_OPROFILE_CODE_COOKIE, place->cookie);
	stated->cookie = place->cookie;
	stated->has_cookie = true;
}

/* All that has to come before a sample, in the original's order. */
static void state_task_info(struct words_encoder *words, const struct op_buffered_sample *buffered,
                            const struct place *leaf, struct op_text *out)
{
	const struct op_task_info *task_info =
		op_stack_store_task_info(op_stack_store_of(words->store), buffered->task_info);
	const uint64_t exe = cookie_of(words, task_info->exe);
	struct stated *stated = &words->stated;

	if (!stated->has_cpu || stated->cpu != buffered->cpu) {
		op_oprofile_add_switch(out, OP_OPROFILE_CODE_CPU, buffered->cpu);
		*stated = (struct stated){ .cpu = buffered->cpu, .has_cpu = true };
	}
	if (words->traces)
		op_oprofile_add_code(out, OP_OPROFILE_CODE_TRACE);
	if (!stated->has_mode || stated->kernel != leaf->kernel) {
		op_oprofile_add_code(out, leaf->kernel ? OP_OPROFILE_CODE_KERNEL
		                                       : OP_OPROFILE_CODE_USER);
		stated->kernel = leaf->kernel;
		stated->has_mode = true;
	}
	if (!stated->has_task || stated->tid != buffered->tid || stated->pid != buffered->pid ||
	    stated->exe != exe) {
		op_oprofile_add_switch(out, OP_OPROFILE_CODE_TASK, buffered->tid);
		add_word(out, exe);
		op_oprofile_add_switch(out, OP_OPROFILE_CODE_TGID, buffered->pid);
		stated->tid = buffered->tid;
		stated->pid = buffered->pid;
		stated->exe = exe;
		stated->has_task = true;
	}
	state_cookie(stated, leaf, out);
}

static void add_ibs(const struct op_buffered_sample *buffered, const struct place *leaf,
                    struct op_text *out)
{
	const struct op_ibs_registers ibs = op_ibs_registers_of(op_buffered_sections(buffered));
	/* A recording's IBS events lie in the counters' slots, and only their registers tell. */
	const bool fetch =
		buffered->counter != OP_COUNTER_IBS_OP && ibs.count < OP_IBS_OP_REGISTERS;
	const uint32_t split = fetch ? OP_IBS_FETCH_REGISTERS : OP_IBS_OP_REGISTERS;

	op_oprofile_add_switch(out, fetch ? OP_OPROFILE_CODE_IBS_FETCH : OP_OPROFILE_CODE_IBS_OP,
	                       leaf->address);
	for (uint32_t i = 0; i < split; i++) {
		add_word(out, ibs.values[i] & UINT32_MAX);
		add_word(out, ibs.values[i] >> 32);
	}
	if (!fetch && ibs.count > split)
		add_word(out, ibs.values[split]);
}

static void encode_event(struct op_encoder *encoder, const struct op_buffered_sample *buffered,
                         struct op_text *out)
{
	struct words_encoder *words = words_of(encoder);
	const struct op_stack_store *store = op_stack_store_of(words->store);
	const struct op_stack stack = op_stack_store_stack(store, buffered->stack);
	uint32_t at = 0;
	struct place leaf;

	if (stack.count > 1 && op_role_is_state(op_stack_store_frame(store, stack.frames[0])->role))
		at++;
	if (!locate(words, buffered, op_stack_store_frame(store, stack.frames[at]), true, &leaf))
		return;
	state_task_info(words, buffered, &leaf, out);
	if (buffered->counter >= OP_NUMBERED_COUNTERS ||
	    op_sections_types(op_buffered_sections(buffered)) & OP_SECTION_BIT(OP_SECTION_IBS)) {
		add_ibs(buffered, &leaf, out);
		return;
	}
	add_word(out, leaf.address);
	add_word(out, buffered->counter);

	/* A trace has one mode. It ends at a gap, since stepping over one would invent a call. */
	while (words->traces && ++at < stack.count) {
		struct place caller;

		if (!locate(words, buffered, op_stack_store_frame(store, stack.frames[at]), false,
		            &caller) ||
		    caller.kernel != leaf.kernel)
			break;
		state_cookie(&words->stated, &caller, out);
		add_word(out, caller.address);
		add_word(out, 0);
	}
}

/* There is no header; the next sample restates all of its context. */
static void begin(struct op_encoder *encoder, struct op_text *out UNUSED)
{
	words_of(encoder)->stated = (struct stated){ 0 };
}

static int prepare(struct op_encoder *encoder, const struct op_span *span)
{
	struct words_encoder *words = words_of(encoder);

	if (span->store != words->store) {
		op_ref_put(words->store);
		words->store = op_ref_get(span->store);
		memset(words->cache, 0, sizeof(words->cache));
	}
	return 0;
}

/* The format has no record for a loss; only stats/ tells of it. */
static void pass_over_loss(struct op_encoder *encoder UNUSED, uint64_t count UNUSED,
                           struct op_text *out UNUSED)
{
}

static void free_encoder(struct op_encoder *encoder)
{
	struct words_encoder *words = words_of(encoder);

	op_ref_put(words->store);
	free(words);
}

struct op_encoder *op_oprofile_encoder_new(struct op_cookies *cookies,
                                           const struct op_run_stats *stats)
{
	static const struct op_encoder_ops ops = {
		.begin = begin,
		.prepare = prepare,
		.buffered = encode_event,
		.lost = pass_over_loss,
		.free = free_encoder,
	};
	struct words_encoder *words = calloc(1, sizeof(*words));

	if (!words)
		return NULL;
	words->encoder.ops = &ops;
	words->cookies = cookies;
	words->traces = stats->depth > 0;
	words->hide_addresses = stats->hide_addresses;
	return &words->encoder;
}
