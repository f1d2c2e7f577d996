/* buffer_format=text. Names are looked up and escaped once, and copied from then on. */
#include "report/catalog.h"
#include "report/encoder.h"
#include "report/fields.h"
#include "report/ids.h"
#include "report/spell.h"

enum {
	/* The most that the numbers, mode, tabs and short fields of a line can take. */
	LINE_FIXED_MAX = 160,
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
	bool provisional;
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
	struct op_symbols *symbols;
	struct op_text header;
	bool stacks;
	struct numbers numbers;
	/* All that follows describes this catalog, to which it holds a reference. */
	struct op_catalog *catalog;
	struct op_text pieces;
	struct op_ids context_places; /* one more than the index in `comms` */
	struct op_ids frame_places;   /* the same, in `frames` */
	OP_VECTOR(struct piece) comms;
	OP_VECTOR(struct frame_text) frames;
	OP_VECTOR(uint32_t) wanted; /* indexes of frames that await their names */
	uint64_t retry_at;
};

static struct text_encoder *self(struct op_encoder *encoder)
{
	return CONTAINER_OF(encoder, struct text_encoder, base);
}

static void forget(struct text_encoder *encoder)
{
	if (encoder->catalog)
		op_ref_put(op_catalog_ref(encoder->catalog));
	encoder->catalog = NULL;
	op_text_free(&encoder->pieces);
	op_ids_free(&encoder->context_places);
	op_ids_free(&encoder->frame_places);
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

	op_show_name(pieces, name, also);
	const struct piece piece = { (uint32_t)at, (uint32_t)(pieces->size - at) };

	if (pieces->failed || piece.size != like.size ||
	    memcmp(pieces->data + at, pieces->data + like.at, piece.size) != 0)
		return piece;
	pieces->size = at;
	return like;
}

static bool want_context(struct text_encoder *encoder, uint32_t id)
{
	uint32_t *place = op_ids_at(&encoder->context_places, id);

	if (!place || *place)
		return place != NULL;
	const char *comm = op_catalog_context(encoder->catalog, id)->comm;
	const struct piece piece = add_piece(encoder, comm, "", (struct piece){ 0 });

	*place = (uint32_t)encoder->comms.count + 1;
	return OP_VECTOR_PUSH(&encoder->comms, piece);
}

static inline bool want_frame(struct text_encoder *encoder, uint32_t id)
{
	uint32_t *place = op_ids_at(&encoder->frame_places, id);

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
		frames[i] = *op_catalog_frame(encoder->catalog,
		                              encoder->frames.items[encoder->wanted.items[i]].id);
	if (op_symbols_name(encoder->symbols, frames, count, OP_NAMES_ONLY, names, &strings) < 0)
		return false;
	for (size_t i = 0; i < count; i++) {
		struct frame_text *text = &encoder->frames.items[encoder->wanted.items[i]];
		const char *symbol = names[i].symbol;

		if (!text->image.size)
			text->image = image =
				add_piece(encoder, op_frame_image(&frames[i]), "", image);
		text->symbol = add_piece(encoder, symbol, "", text->symbol);
		text->in_stack = strchr(symbol, ';')
		                         ? add_piece(encoder, symbol, ";", text->in_stack)
		                         : text->symbol;
		text->provisional =
			frames[i].image && (names[i].quality == OP_NAME_UNKNOWN ||
		                            op_image_kind(frames[i].image) == OP_IMAGE_ANON);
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
		encoder->frames.items[i].stale = encoder->frames.items[i].provisional;
}

static bool want_span(struct text_encoder *encoder, const struct op_span *span)
{
	const struct op_event *last = NULL;

	for (const struct op_event *event = span->first; event < span->end;
	     last = event, event = op_event_next(event)) {
		if (last && last->stack == event->stack && last->context == event->context)
			continue;
		const struct op_stack stack = op_catalog_stack(encoder->catalog, event->stack);

		if (!want_context(encoder, event->context))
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

	if (encoder->catalog != op_catalog_of(span->catalog)) {
		forget(encoder);
		encoder->catalog = op_catalog_of(op_ref_get(span->catalog));
	}
	expire_names(encoder);
	if (want_span(encoder, span) && (!encoder->wanted.count || name_wanted(encoder)) &&
	    !encoder->pieces.failed)
		return 0;
	forget(encoder);
	return -ENOMEM;
}

/* Exactly `digits` digits, two at a time. */
static inline char *put_digits(char *at, uint64_t value, size_t digits)
{
	static const char pairs[] = "00010203040506070809101112131415161718192021222324"
				    "25262728293031323334353637383940414243444546474849"
				    "50515253545556575859606162636465666768697071727374"
				    "75767778798081828384858687888990919293949596979899";
	size_t left = digits;

	for (; left >= 2; left -= 2, value /= 100)
		memcpy(at + left - 2, &pairs[value % 100 * 2], 2);
	if (left)
		*at = (char)('0' + value);
	return at + digits;
}

static inline char *put_decimal(char *at, uint64_t value, char then)
{
	size_t digits = 1;

	for (uint64_t next = 10; digits < 20 && value >= next; next *= 10)
		digits++;
	at = put_digits(at, value, digits);
	*at = then;
	return at + 1;
}

static inline char *put_hex(char *at, uint64_t value)
{
	const size_t digits = (size_t)(67 - __builtin_clzll(value | 1)) / 4;

	for (size_t i = digits; i--; value >>= 4)
		at[i] = "0123456789abcdef"[value & 15];
	return at + digits;
}

#define PUT_LITERAL(at, literal) ((char *)mempcpy(at, literal, sizeof(literal) - 1))

static inline char *put_numbers(char *at, struct numbers *numbers, const struct op_event *event)
{
	const uint64_t task = (uint64_t)event->pid << 32 | event->tid;
	const uint32_t where =
		(uint32_t)event->cpu << 16 | (uint32_t)event->slot << 12 | event->flags;

	if (!numbers->size || numbers->task != task || numbers->where != where) {
		char *end = put_decimal(numbers->text, event->cpu, '\t');

		end = put_decimal(end, event->slot, '\t');
		end = put_decimal(end, event->pid, '\t');
		end = put_decimal(end, event->tid, '\t');
		end = event->flags & OP_SAMPLE_KERNEL ? PUT_LITERAL(end, "kernel\t0x")
		                                      : PUT_LITERAL(end, "user\t0x");
		numbers->size = (uint32_t)(end - numbers->text);
		numbers->task = task;
		numbers->where = where;
	}
	/* A copy of fixed size is the quicker, and LINE_FIXED_MAX has room for it. */
	memcpy(at, numbers->text, sizeof(numbers->text));
	return put_hex(at + numbers->size, event->pc);
}

static inline char *put_piece(char *at, const struct text_encoder *encoder, char before,
                              struct piece piece)
{
	*at = before;
	return mempcpy(at + 1, encoder->pieces.data + piece.at, piece.size);
}

static inline const struct frame_text *frame_text(const struct text_encoder *encoder, uint32_t id)
{
	return &encoder->frames.items[encoder->frame_places.values[id] - 1];
}

static void show_stack(const struct text_encoder *encoder, struct op_stack stack,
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

static void show_event(struct op_encoder *base, const struct op_event *event, struct op_text *out)
{
	struct text_encoder *encoder = self(base);
	const struct op_stack stack = op_catalog_stack(encoder->catalog, event->stack);
	const struct frame_text *leaf = frame_text(encoder, stack.frames[0]);
	const struct piece comm =
		encoder->comms.items[encoder->context_places.values[event->context] - 1];
	char *const start = op_text_room(out, (size_t)LINE_FIXED_MAX + comm.size +
	                                              leaf->image.size + leaf->symbol.size);

	if (!start)
		return;
	char *at = put_decimal(start, event->time / NS_PER_SEC, '.');

	at = put_digits(at, event->time % NS_PER_SEC, 9);
	*at++ = '\t';
	at = put_numbers(at, &encoder->numbers, event);
	at = put_piece(at, encoder, '\t', comm);
	at = put_piece(at, encoder, '\t', leaf->image);
	at = put_piece(at, encoder, '\t', leaf->symbol);
	if (event->flags & OP_SAMPLE_PERIOD)
		at = put_decimal(PUT_LITERAL(at, "\tperiod="), event->period, '\t') - 1;
	out->size += (size_t)(at - start);
	if (event->flags & OP_SAMPLE_DETAIL)
		op_show_detail(out, event->slot, event->flags, event->detail);
	if (event->flags & OP_SAMPLE_PRECISE)
		op_text_add(out, event->flags & OP_SAMPLE_EXACT ? "\texact=1" : "\texact=0");
	if (encoder->stacks || stack.count > 1)
		show_stack(encoder, stack, out);
	op_text_char(out, '\n');
}

static void begin(struct op_encoder *base, struct op_text *out)
{
	op_text_bytes(out, self(base)->header.data, self(base)->header.size);
}

static void show_lost(struct op_encoder *base UNUSED, uint64_t count, struct op_text *out)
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

static void show_header(struct op_text *text, const struct op_facts *facts)
{
	op_text_add(text, "# oprofilefs text 1\n");
	for (uint32_t i = 0; i < OP_SLOTS; i++) {
		const struct op_slot_facts *slot = &facts->slots[i];

		if (!op_slot_samples(slot))
			continue;
		op_text_printf(text, "# counter %u: event=", i);
		op_show_name(text, slot->event, " ");
		op_text_add(text, " count=");
		op_show_count(text, slot);
		op_text_printf(text, " kernel=%d user=%d\n", slot->kernel, slot->user);
	}
	op_text_add(text, "# time\tcpu\tcounter\tpid\ttid\tmode\tpc\tcomm\timage\tsymbol\n");
}

struct op_encoder *op_text_encoder_new(struct op_symbols *symbols, const struct op_facts *facts)
{
	static const struct op_encoder_ops ops = {
		.begin = begin,
		.prepare = prepare,
		.event = show_event,
		.lost = show_lost,
		.free = encoder_free,
	};
	struct text_encoder *encoder = calloc(1, sizeof(*encoder));

	if (!encoder)
		return NULL;
	encoder->base.ops = &ops;
	encoder->symbols = symbols;
	encoder->stacks = facts->depth > 0;
	encoder->pieces.limit = PIECES_MAX;
	show_header(&encoder->header, facts);
	if (!encoder->header.failed)
		return &encoder->base;
	encoder_free(&encoder->base);
	return NULL;
}
