/* buffer_format=text. Names are looked up and escaped once, and copied from then on. */
#include "base/id_map.h"
#include "profile/stack_store.h"
#include "report/format.h"
#include "report/sample_fields.h"
#include "report/stream/digits.h"
#include "report/stream/encoder.h"
#include "report/stream/line_cache.h"

enum {
	/* The most that the numbers, mode, tabs and short fields of a line can take. */
	LINE_FIXED_MAX = 160,
	TIME_MAX = 32,
	PIECES_MAX = 1 << 30,
	/* A name that was not known may be by now: an index or a JIT map has come. */
	RETRY_NS = 1000000000,
};

/* Escaped text in the encoder's `pieces`. */
struct piece {
	uint32_t at;
	uint32_t size;
};

struct frame_text {
	struct piece image;
	struct piece symbol;
	struct piece in_stack; /* the symbol, with ; escaped too */
	uint32_t id;
	bool stale;
	bool settled; /* its name cannot get better */
};

/* The last line's whole seconds. */
struct second {
	uint64_t start;
	uint32_t size;
	char text[16];
};

/* The last line's fields from cpu to mode, which the next is likely to share. */
struct numbers {
	uint64_t task;
	uint32_t where;
	uint32_t size;
	char text[48];
};

struct text_encoder {
	struct op_encoder base;
	struct op_symbolizer *symbolizer;
	struct op_text header;
	bool stacks;
	struct second second;
	struct numbers numbers;
	/* All that follows describes this catalog, to which it holds a reference. */
	struct op_stack_store *store;
	struct op_ref *store_ref;
	struct op_text pieces;
	struct op_id_map task_info_index; /* one more than the index in `comms` */
	struct op_id_map frame_index;     /* the same, in `frames` */
	struct op_id_map settled_stacks;  /* 1 once all of its frames have their names for good */
	OP_VECTOR(struct piece) comms;
	OP_VECTOR(struct frame_text) frames;
	OP_VECTOR(uint32_t) wanted; /* indexes of frames that await their names */
	uint64_t retry_at;
	struct op_line_cache lines;
};

static struct text_encoder *self(struct op_encoder *encoder)
{
	return CONTAINER_OF(encoder, struct text_encoder, base);
}

static void forget(struct text_encoder *encoder)
{
	op_ref_put(TAKE(encoder->store_ref));
	encoder->store = NULL;
	op_text_free(&encoder->pieces);
	op_id_map_free(&encoder->task_info_index);
	op_id_map_free(&encoder->frame_index);
	op_id_map_free(&encoder->settled_stacks);
	op_line_cache_clear(&encoder->lines);
	encoder->comms.count = 0;
	encoder->frames.count = 0;
	encoder->wanted.count = 0;
}

/* Escapes a name into a new piece, unless `like` already holds just that. */
static struct piece add_piece(struct text_encoder *encoder, const char *name, const char *also,
                              struct piece like)
{
	struct op_text *pieces = &encoder->pieces;
	const size_t at = pieces->size;

	op_format_name(pieces, name, also);
	const struct piece piece = { (uint32_t)at, (uint32_t)(pieces->size - at) };

	if (pieces->failed || piece.size != like.size ||
	    memcmp(pieces->data + at, pieces->data + like.at, piece.size) != 0)
		return piece;
	pieces->size = at;
	return like;
}

static bool want_task_info(struct text_encoder *encoder, uint32_t id)
{
	uint32_t *place = op_id_map_at(&encoder->task_info_index, id);

	if (!place || *place)
		return place != NULL;
	const char *comm = op_stack_store_task_info(encoder->store, id)->comm;
	const struct piece piece = add_piece(encoder, comm, "", (struct piece){ 0 });

	*place = (uint32_t)encoder->comms.count + 1;
	return OP_VECTOR_PUSH(&encoder->comms, piece);
}

static inline bool want_frame(struct text_encoder *encoder, uint32_t id)
{
	uint32_t *place = op_id_map_at(&encoder->frame_index, id);

	if (!place)
		return false;
	if (!*place) {
		if (!OP_VECTOR_PUSH(&encoder->frames,
		                    (struct frame_text){ .id = id, .stale = true }))
			return false;
		*place = (uint32_t)encoder->frames.count;
	}
	struct frame_text *frame = &encoder->frames.items[*place - 1];

	if (!frame->stale)
		return true;
	frame->stale = false;
	return OP_VECTOR_PUSH(&encoder->wanted, *place - 1);
}

static bool name_wanted(struct text_encoder *encoder)
{
	const size_t count = encoder->wanted.count;
	AUTO_FREE struct op_frame *frames = calloc(count, sizeof(*frames));
	AUTO_FREE struct op_name *names = calloc(count, sizeof(*names));
	AUTO_ARENA struct op_arena strings = { 0 };
	struct piece image = { 0 };

	if (!frames || !names)
		return false;
	for (size_t i = 0; i < count; i++)
		frames[i] = *op_stack_store_frame(
			encoder->store, encoder->frames.items[encoder->wanted.items[i]].id);
	if (op_symbolize(encoder->symbolizer, frames, count, OP_NAMES_ONLY, names, &strings) < 0)
		return false;
	for (size_t i = 0; i < count; i++) {
		struct frame_text *text = &encoder->frames.items[encoder->wanted.items[i]];
		const char *symbol = names[i].real.function;

		if (!text->image.size)
			text->image = image =
				add_piece(encoder, op_frame_image(&frames[i]), "", image);
		const struct piece before = text->symbol;

		text->symbol = add_piece(encoder, symbol, "", before);
		if (before.size && before.at != text->symbol.at)
			op_line_cache_clear(&encoder->lines);
		text->in_stack = strchr(symbol, ';')
		                         ? add_piece(encoder, symbol, ";", text->in_stack)
		                         : text->symbol;
		text->settled =
			!frames[i].image || (names[i].quality != OP_NAME_UNKNOWN &&
		                             op_image_kind(frames[i].image) != OP_IMAGE_ANON);
	}
	encoder->wanted.count = 0;
	return true;
}

static void expire_names(struct text_encoder *encoder)
{
	const uint64_t now = op_now();

	if (now < encoder->retry_at)
		return;
	encoder->retry_at = now + RETRY_NS;
	for (size_t i = 0; i < encoder->frames.count; i++)
		encoder->frames.items[i].stale = !encoder->frames.items[i].settled;
}

static bool settle_stack(struct text_encoder *encoder, uint32_t id)
{
	const struct op_stack stack = op_stack_store_stack(encoder->store, id);

	for (uint32_t i = 0; i < stack.count; i++) {
		const uint32_t place = op_id_map_get(&encoder->frame_index, stack.frames[i]);

		if (!place || !encoder->frames.items[place - 1].settled)
			return false;
	}
	uint32_t *settled = op_id_map_at(&encoder->settled_stacks, id);

	return settled && (*settled = 1);
}

static inline bool is_settled(struct text_encoder *encoder,
                              const struct op_buffered_sample *buffered)
{
	return op_id_map_get(&encoder->task_info_index, buffered->task_info) &&
	       (op_id_map_get(&encoder->settled_stacks, buffered->stack) ||
	        settle_stack(encoder, buffered->stack));
}

static bool knows(struct op_encoder *base, const struct op_span *span,
                  const struct op_buffered_sample *buffered)
{
	struct text_encoder *encoder = self(base);

	return encoder->store_ref == span->store && is_settled(encoder, buffered);
}

static bool want_span(struct text_encoder *encoder, const struct op_span *span)
{
	const struct op_buffered_sample *last = NULL;

	for (const struct op_buffered_sample *buffered = span->first; buffered < span->end;
	     last = buffered, buffered = op_buffered_sample_next(buffered)) {
		if ((last && last->stack == buffered->stack &&
		     last->task_info == buffered->task_info) ||
		    is_settled(encoder, buffered))
			continue;
		const struct op_stack stack = op_stack_store_stack(encoder->store, buffered->stack);

		if (!want_task_info(encoder, buffered->task_info))
			return false;
		for (uint32_t i = 0; i < stack.count; i++)
			if (!want_frame(encoder, stack.frames[i]))
				return false;
	}
	return true;
}

static int prepare(struct op_encoder *base, const struct op_span *span)
{
	struct text_encoder *encoder = self(base);

	if (encoder->store_ref != span->store) {
		forget(encoder);
		encoder->store_ref = op_ref_get(span->store);
		encoder->store = op_stack_store_of(span->store);
	}
	expire_names(encoder);
	if (want_span(encoder, span) && (!encoder->wanted.count || name_wanted(encoder)) &&
	    !encoder->pieces.failed)
		return 0;
	forget(encoder);
	return -ENOMEM;
}

#define PUT_LITERAL(at, literal) ((char *)mempcpy(at, literal, sizeof(literal) - 1))

static inline char *put_time(char *at, struct second *second, uint64_t time)
{
	if (!second->size || time - second->start >= NS_PER_SEC || time < second->start) {
		second->start = time - time % NS_PER_SEC;
		second->size = (uint32_t)(op_put_decimal(second->text, time / NS_PER_SEC, '.') -
		                          second->text);
	}
	memcpy(at, second->text, sizeof(second->text));
	at = op_put_nine_digits(at + second->size, (uint32_t)(time - second->start));
	*at = '\t';
	return at + 1;
}

static inline char *put_numbers(char *at, struct numbers *numbers,
                                const struct op_buffered_sample *buffered)
{
	const uint64_t task = (uint64_t)buffered->pid << 32 | buffered->tid;
	const uint32_t where =
		(uint32_t)buffered->cpu << 16 | (uint32_t)buffered->counter << 12 | buffered->flags;

	if (!numbers->size || numbers->task != task || numbers->where != where) {
		char *end = op_put_decimal(numbers->text, buffered->cpu, '\t');

		end = op_put_decimal(end, buffered->counter, '\t');
		end = op_put_decimal(end, buffered->pid, '\t');
		end = op_put_decimal(end, buffered->tid, '\t');
		end = buffered->flags & OP_SAMPLE_KERNEL ? PUT_LITERAL(end, "kernel\t0x")
		                                         : PUT_LITERAL(end, "user\t0x");
		numbers->size = (uint32_t)(end - numbers->text);
		numbers->task = task;
		numbers->where = where;
	}
	/* A copy of fixed size is the quicker, and LINE_FIXED_MAX has room for it. */
	memcpy(at, numbers->text, sizeof(numbers->text));
	return op_put_hex(at + numbers->size, buffered->pc);
}

static inline char *put_piece(char *at, const struct text_encoder *encoder, char before,
                              struct piece piece)
{
	*at = before;
	return mempcpy(at + 1, encoder->pieces.data + piece.at, piece.size);
}

static inline const struct frame_text *frame_text(const struct text_encoder *encoder, uint32_t id)
{
	return &encoder->frames.items[encoder->frame_index.values[id] - 1];
}

static void format_stack(const struct text_encoder *encoder, struct op_stack stack,
                         struct op_text *out)
{
	op_text_add(out, "\tstack");
	for (uint32_t i = stack.count; i--;) {
		const struct piece piece = frame_text(encoder, stack.frames[i])->in_stack;
		char *room = op_text_room(out, piece.size + 1);

		if (!room)
			return;
		put_piece(room, encoder, i + 1 == stack.count ? '=' : ';', piece);
		out->size += piece.size + 1;
	}
}

static NOINLINE void format_fields(struct text_encoder *encoder,
                                   const struct op_buffered_sample *buffered, struct op_text *out)
{
	const struct op_stack stack = op_stack_store_stack(encoder->store, buffered->stack);
	const struct frame_text *leaf = frame_text(encoder, stack.frames[0]);
	const struct piece comm =
		encoder->comms.items[encoder->task_info_index.values[buffered->task_info] - 1];
	char *const start = op_text_room(out, (size_t)LINE_FIXED_MAX + comm.size +
	                                              leaf->image.size + leaf->symbol.size);

	if (!start)
		return;
	char *at = put_numbers(start, &encoder->numbers, buffered);

	at = put_piece(at, encoder, '\t', comm);
	at = put_piece(at, encoder, '\t', leaf->image);
	at = put_piece(at, encoder, '\t', leaf->symbol);
	if (buffered->flags & OP_SAMPLE_PERIOD)
		at = op_put_decimal(PUT_LITERAL(at, "\tperiod="), buffered->period, '\t') - 1;
	out->size += (size_t)(at - start);
	if (buffered->flags & OP_SAMPLE_SECTIONS)
		op_format_sections(out, buffered->counter, op_buffered_sections(buffered));
	if (buffered->flags & OP_SAMPLE_PRECISE)
		op_text_add(out, buffered->flags & OP_SAMPLE_EXACT ? "\texact=1" : "\texact=0");
	if (encoder->stacks || stack.count > 1)
		format_stack(encoder, stack, out);
	op_text_char(out, '\n');
}

static void format_event(struct op_encoder *base, const struct op_buffered_sample *buffered,
                         struct op_text *out)
{
	struct text_encoder *encoder = self(base);
	char *const start = op_text_room(out, TIME_MAX);

	if (!start)
		return;
	out->size += (size_t)(put_time(start, &encoder->second, buffered->time) - start);
	const size_t from = out->size;

	if (op_line_cache_show(&encoder->lines, buffered, out))
		return;
	format_fields(encoder, buffered, out);
	if (!out->failed)
		op_line_cache_keep(&encoder->lines, buffered, out->data + from, out->size - from);
}

static void begin(struct op_encoder *base, struct op_text *out)
{
	op_text_bytes(out, self(base)->header.data, self(base)->header.size);
}

static void format_lost(struct op_encoder *base UNUSED, uint64_t count, struct op_text *out)
{
	op_text_add(out, "# lost ");
	op_text_decimal(out, count);
	op_text_char(out, '\n');
}

static void encoder_free(struct op_encoder *base)
{
	struct text_encoder *encoder = self(base);

	forget(encoder);
	op_text_free(&encoder->header);
	free(encoder->comms.items);
	free(encoder->frames.items);
	free(encoder->wanted.items);
	free(encoder);
}

static void format_header(struct op_text *text, const struct op_run_stats *stats)
{
	op_text_add(text, "# oprofilefs text 1\n");
	for (uint32_t i = 0; i < OP_COUNTERS; i++) {
		const struct op_counter_stats *counter = &stats->counters[i];

		if (!op_counter_samples(counter))
			continue;
		op_text_printf(text, "# counter %u: event=", i);
		op_format_name(text, counter->event, " ");
		op_text_add(text, " count=");
		op_format_count(text, counter);
		op_text_printf(text, " kernel=%d user=%d\n", counter->kernel, counter->user);
	}
	op_text_add(text, "# time\tcpu\tcounter\tpid\ttid\tmode\tpc\tcomm\timage\tsymbol\n");
}

struct op_encoder *op_text_encoder_new(struct op_symbolizer *symbolizer,
                                       const struct op_run_stats *stats)
{
	static const struct op_encoder_ops ops = {
		.begin = begin,
		.prepare = prepare,
		.knows = knows,
		.buffered = format_event,
		.lost = format_lost,
		.free = encoder_free,
	};
	struct text_encoder *encoder = calloc(1, sizeof(*encoder));

	if (!encoder)
		return NULL;
	encoder->base.ops = &ops;
	encoder->symbolizer = symbolizer;
	encoder->stacks = stats->depth > 0;
	encoder->pieces.limit = PIECES_MAX;
	format_header(&encoder->header, stats);
	if (!encoder->header.failed)
		return &encoder->base;
	encoder_free(&encoder->base);
	return NULL;
}
