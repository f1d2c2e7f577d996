/*
 * buffer_format=text. Names are looked up and escaped once, and copied from then on. Each frame is
 * shown as its real function, whatever is inlined there.
 */
#include <endian.h>
#include <inttypes.h>

#include "profile/frame_table.h"
#include "report/format.h"
#include "report/sample_fields.h"
#include "report/stream/encoder.h"
#include "report/stream/line_cache.h"

enum {
	/* Room for the numbers, mode, tabs and short fields of a line. */
	LINE_FIXED_MAX = 160,
	TIME_MAX = 32,
	PIECES_MAX = 1 << 30,
	/* A name that was not known may be by now: an index or a perf map has come. */
	RETRY_NS = 1000000000,
};

/* Escaped text in the encoder's `pieces`. */
struct piece {
	uint32_t at;
	uint32_t size;
};

/* How a frame of the encoder's table is shown. */
struct frame_text {
	struct piece image;
	struct piece symbol;
	struct piece in_stack; /* the symbol, with ; escaped too */
	bool final;            /* its name cannot get better */
	bool expired;          /* it is to be symbolized again when a sample next has it */
};

/* The last line's whole seconds, as text; tests/bench/caches.md has what this saves. */
struct second {
	uint64_t start;
	uint32_t size;
	char text[OP_DIGITS_MAX + 1];
};

struct text_encoder {
	struct op_encoder base;
	struct op_symbolizer *symbolizer;
	struct op_text header;
	bool stacks;
	struct op_trace_format formats[OP_COUNTERS];
	struct second second;
	/* All that follows describes this stack store, to which it holds a reference. */
	struct op_stack_store *store;
	struct op_ref *store_ref;
	struct op_text pieces;
	struct op_id_map task_info_index; /* one more than the index in `comms` */
	struct op_id_map final_stacks;    /* 1 once all of its frames have their final names */
	struct op_frame_table table;
	OP_VECTOR(struct piece) comms;
	OP_VECTOR(struct frame_text) texts; /* of the table's frames that have been symbolized */
	OP_VECTOR(uint32_t) retries;        /* indexes of the expired frames in this span */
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
	op_id_map_free(&encoder->final_stacks);
	op_frame_table_free(&encoder->table);
	op_line_cache_clear(&encoder->lines);
	encoder->comms.count = 0;
	encoder->texts.count = 0;
	encoder->retries.count = 0;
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
	uint32_t *number = op_id_map_at(&encoder->task_info_index, id);

	if (!number || *number)
		return number != NULL;
	const char *comm = op_stack_store_task_info(encoder->store, id)->comm;
	const struct piece piece = add_piece(encoder, comm, "", (struct piece){ 0 });

	*number = (uint32_t)encoder->comms.count + 1;
	return OP_VECTOR_PUSH(&encoder->comms, piece);
}

static inline bool want_frame(struct text_encoder *encoder, uint32_t id)
{
	if (!op_frame_table_add(&encoder->table, encoder->store, id))
		return false;
	const uint32_t index = op_frame_table_index(&encoder->table, id);

	if (index >= encoder->texts.count || !encoder->texts.items[index].expired)
		return true;
	encoder->texts.items[index].expired = false;
	return OP_VECTOR_PUSH(&encoder->retries, index);
}

static void escape_symbol(struct text_encoder *encoder, size_t index)
{
	const struct op_frame *frame = &encoder->table.frames.items[index];
	const struct op_name *name = &encoder->table.names.items[index];
	const char *symbol = name->real.function;
	struct frame_text *text = &encoder->texts.items[index];
	const struct piece before = text->symbol;

	text->symbol = add_piece(encoder, symbol, "", before);
	if (before.size && before.at != text->symbol.at)
		op_line_cache_clear(&encoder->lines);
	text->in_stack = strchr(symbol, ';') ? add_piece(encoder, symbol, ";", text->in_stack)
	                                     : text->symbol;
	text->final = !frame->image || (name->quality != OP_NAME_UNKNOWN &&
	                                op_image_kind(frame->image) != OP_IMAGE_ANON);
}

static bool symbolize_new_frames(struct text_encoder *encoder)
{
	struct op_frame_table *table = &encoder->table;
	struct piece image = { 0 };

	if (!op_frame_table_symbolize(table, encoder->symbolizer, OP_NAMES_ONLY))
		return false;
	for (size_t i = encoder->texts.count; i < table->frames.count; i++) {
		image = add_piece(encoder, op_frame_image(&table->frames.items[i]), "", image);
		if (!OP_VECTOR_PUSH(&encoder->texts, (struct frame_text){ .image = image }))
			return false;
		escape_symbol(encoder, i);
	}
	return true;
}

static bool retry_frames(struct text_encoder *encoder)
{
	if (!op_frame_table_refresh(&encoder->table, encoder->symbolizer, encoder->retries.items,
	                            encoder->retries.count))
		return false;
	for (size_t i = 0; i < encoder->retries.count; i++)
		escape_symbol(encoder, encoder->retries.items[i]);
	encoder->retries.count = 0;
	return true;
}

static void expire_names(struct text_encoder *encoder)
{
	const uint64_t now = op_now();

	if (now < encoder->retry_at)
		return;
	encoder->retry_at = now + RETRY_NS;
	for (size_t i = 0; i < encoder->texts.count; i++)
		encoder->texts.items[i].expired = !encoder->texts.items[i].final;
}

/* Returns whether all of a stack's frames have their final names, and notes it if so. */
static bool check_stack(struct text_encoder *encoder, uint32_t id)
{
	const struct op_stack stack = op_stack_store_stack(encoder->store, id);

	for (uint32_t i = 0; i < stack.count; i++) {
		if (!op_frame_table_has(&encoder->table, stack.frames[i]))
			return false;
		const uint32_t index = op_frame_table_index(&encoder->table, stack.frames[i]);

		if (index >= encoder->texts.count || !encoder->texts.items[index].final)
			return false;
	}
	uint32_t *final = op_id_map_at(&encoder->final_stacks, id);

	return final && (*final = 1);
}

static inline bool has_final_names(struct text_encoder *encoder,
                                   const struct op_buffered_sample *buffered)
{
	return op_id_map_get(&encoder->task_info_index, buffered->task_info) &&
	       (op_id_map_get(&encoder->final_stacks, buffered->stack) ||
	        check_stack(encoder, buffered->stack));
}

static bool knows(struct op_encoder *base, const struct op_span *span,
                  const struct op_buffered_sample *buffered)
{
	struct text_encoder *encoder = self(base);

	return encoder->store_ref == span->store && has_final_names(encoder, buffered);
}

static bool want_span(struct text_encoder *encoder, const struct op_span *span)
{
	const struct op_buffered_sample *last = NULL;

	for (const struct op_buffered_sample *buffered = span->first; buffered < span->end;
	     last = buffered, buffered = op_buffered_sample_next(buffered)) {
		if ((last && last->stack == buffered->stack &&
		     last->task_info == buffered->task_info) ||
		    has_final_names(encoder, buffered))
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
	if (want_span(encoder, span) && symbolize_new_frames(encoder) && retry_frames(encoder) &&
	    !encoder->pieces.failed)
		return 0;
	forget(encoder);
	return -ENOMEM;
}

#define PUT_LITERAL(at, literal) ((char *)mempcpy(at, literal, sizeof(literal) - 1))

/*
 * With leading zeroes. The last eight digits are split side by side in one word, into fours, twos
 * and ones; tests/bench/caches.md has what this saves.
 */
static inline char *put_nanoseconds(char *at, uint32_t value)
{
	const uint32_t eight = value % 100000000;
	const uint64_t fours = eight / 10000 | (uint64_t)(eight % 10000) << 32;
	const uint64_t hundreds = (fours * 10486 >> 20) & UINT64_C(0x0000007f0000007f);
	const uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
	const uint64_t tens = (twos * 103 >> 10) & UINT64_C(0x000f000f000f000f);
	const uint64_t ones = tens | (twos - tens * 10) << 8;
	const uint64_t word = htole64(ones + UINT64_C(0x0101010101010101) * '0');

	*at = (char)('0' + value / 100000000);
	return mempcpy(at + 1, &word, sizeof(word));
}

static inline char *put_time(char *at, struct second *second, uint64_t time)
{
	if (!second->size || time - second->start >= NS_PER_SEC || time < second->start) {
		char *end = op_put_decimal(second->text, time / NS_PER_SEC);

		second->size = (uint32_t)(PUT_LITERAL(end, ".") - second->text);
		second->start = time - time % NS_PER_SEC;
	}
	/* A copy of fixed size takes no call, and TIME_MAX has room for it. */
	memcpy(at, second->text, sizeof(second->text));
	return put_nanoseconds(at + second->size, (uint32_t)(time - second->start));
}

/* The fields from cpu to pc. */
static char *put_numbers(char *at, const struct op_buffered_sample *buffered)
{
	const uint32_t numbers[] = { buffered->cpu, buffered->counter, buffered->pid,
		                     buffered->tid };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		at = op_put_decimal(PUT_LITERAL(at, "\t"), numbers[i]);
	at = buffered->flags & OP_SAMPLE_KERNEL ? PUT_LITERAL(at, "\tkernel\t")
	                                        : PUT_LITERAL(at, "\tuser\t");
	return op_put_hex(at, buffered->pc);
}

static inline char *put_piece(char *at, const struct text_encoder *encoder, char before,
                              struct piece piece)
{
	*at = before;
	return mempcpy(at + 1, encoder->pieces.data + piece.at, piece.size);
}

static inline const struct frame_text *frame_text(const struct text_encoder *encoder, uint32_t id)
{
	return &encoder->texts.items[op_frame_table_index(&encoder->table, id)];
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

static void format_held(struct op_text *out, uint64_t ns)
{
	if (!ns)
		return;
	op_text_add(out, "\theld=");
	op_text_decimal(out, ns);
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
	char *at = put_numbers(start, buffered);

	at = put_piece(at, encoder, '\t', comm);
	at = put_piece(at, encoder, '\t', leaf->image);
	at = put_piece(at, encoder, '\t', leaf->symbol);
	if (buffered->flags & OP_SAMPLE_PERIOD)
		at = op_put_decimal(PUT_LITERAL(at, "\tperiod="), buffered->period);
	out->size += (size_t)(at - start);
	if (buffered->flags & OP_SAMPLE_SECTIONS) {
		format_held(out, op_held_ns_of(op_buffered_sections(buffered)));
		op_format_sections(out, buffered->counter, op_buffered_sections(buffered));
		op_format_extras(out, &encoder->formats[buffered->counter],
		                 op_buffered_sections(buffered));
	}
	if (buffered->flags & OP_SAMPLE_PRECISE)
		op_text_add(out, buffered->flags & OP_SAMPLE_EXACT ? "\texact=1" : "\texact=0");
	if (encoder->stacks || stack.count > 1)
		format_stack(encoder, stack, out);
	op_text_char(out, '\n');
}

static void format_sample(struct op_encoder *base, const struct op_buffered_sample *buffered,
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

static void pad(struct op_encoder *base UNUSED, struct op_text *out)
{
	op_text_add(out, OP_TEXT_PAD);
}

static void encoder_free(struct op_encoder *base)
{
	struct text_encoder *encoder = self(base);

	forget(encoder);
	op_text_free(&encoder->header);
	free(encoder->comms.items);
	free(encoder->texts.items);
	free(encoder->retries.items);
	free(encoder);
}

static void format_run(struct op_text *text, const struct op_run_stats *stats)
{
	op_text_printf(text, "# run %" PRIu32, stats->number);
	if (stats->start_epoch_ns)
		op_text_printf(
			text, ": time=%" PRIu64 ".%09" PRIu64 " epoch=%" PRIu64 ".%09" PRIu64,
			stats->start_ns / NS_PER_SEC, stats->start_ns % NS_PER_SEC,
			stats->start_epoch_ns / NS_PER_SEC, stats->start_epoch_ns % NS_PER_SEC);
	op_text_add(text, "\n");
}

static void format_header(struct op_text *text, const struct op_run_stats *stats)
{
	op_text_add(text, OP_TEXT_FIRST_LINE);
	if (stats->number)
		format_run(text, stats);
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
		.buffered = format_sample,
		.lost = format_lost,
		.pad = pad,
		.free = encoder_free,
	};
	struct text_encoder *encoder = calloc(1, sizeof(*encoder));

	if (!encoder)
		return NULL;
	encoder->base.ops = &ops;
	encoder->symbolizer = symbolizer;
	encoder->stacks = stats->depth > 0;
	encoder->pieces.limit = PIECES_MAX;
	for (size_t i = 0; i < OP_COUNTERS; i++)
		encoder->formats[i] = stats->counters[i].format;
	format_header(&encoder->header, stats);
	if (!encoder->header.failed)
		return &encoder->base;
	encoder_free(&encoder->base);
	return NULL;
}
