#include "profiler/reader.h"

#include "base/vector.h"
#include "report/stream/oprofile.h"

enum {
	SPANS_PER_FILL = 16
};

/* Measuring discards its bytes in pieces of this size, which stay in the CPU's cache. */
#define MEASURE_BYTES (64 * KIB)

/* Where a record ends in the bytes, and how far a reader that has it has got. */
struct mark {
	uint64_t number;
	uint32_t end;
	uint32_t samples; /* so far in this fill */
};

struct marks {
	OP_VECTOR(struct mark) all;
	size_t passed;
};

struct op_stream {
	struct op_run *run;
	struct op_encoder *encoder;
	struct op_text bytes;
	size_t sent;
	struct marks marks;
	bool begun;
	bool broken; /* the encoder has been told of records that the reader never got */
};

/* What the buffer held at one moment. */
struct view {
	struct op_span *spans;
	size_t count;
	uint64_t from; /* the first number that no reader has heard of */
	uint64_t to;   /* 0 unless the spans are all that there is */
};

struct op_encoder *op_encoder_for(struct op_run *run, enum op_buffer_format format,
                                  struct op_symbols *symbols, struct op_cookies *cookies)
{
	struct op_ledger *ledger = op_run_ledger(run);
	struct op_facts facts;

	pthread_mutex_lock(&ledger->lock);
	op_ledger_facts(ledger, OP_VIEW_RUN, &facts);
	pthread_mutex_unlock(&ledger->lock);
	if (format == OP_FORMAT_OPROFILE)
		return op_words_encoder_new(cookies, &facts);
	return format == OP_FORMAT_PERF ? op_perf_encoder_new(symbols, &facts)
	                                : op_text_encoder_new(symbols, &facts);
}

struct op_stream *op_stream_new(struct op_run *run, struct op_encoder *encoder)
{
	struct op_stream *stream = encoder ? calloc(1, sizeof(*stream)) : NULL;

	if (stream)
		*stream = (struct op_stream){ .run = op_run_get(run), .encoder = encoder };
	else if (encoder)
		encoder->ops->free(encoder);
	return stream;
}

void op_stream_free(struct op_stream *stream)
{
	if (!stream)
		return;
	stream->encoder->ops->free(stream->encoder);
	op_run_put(stream->run);
	op_text_free(&stream->bytes);
	free(stream->marks.all.items);
	free(stream);
}

const struct op_run *op_stream_run(const struct op_stream *stream)
{
	return stream->run;
}

bool op_stream_is_drained(struct op_run *run)
{
	struct op_ledger *ledger = op_run_ledger(run);
	LOCKED(&ledger->lock);

	return op_run_phase(run) == OP_PHASE_ENDED && ledger->greeted &&
	       ledger->buffer.announced == ledger->buffer.next_number;
}

enum op_stream_state op_stream_state(struct op_stream *stream, bool eager)
{
	struct op_ledger *ledger = op_run_ledger(stream->run);

	if (stream->sent < stream->bytes.size)
		return OP_STREAM_BYTES;

	LOCKED(&ledger->lock);
	const bool ended = op_run_phase(stream->run) == OP_PHASE_ENDED;
	const bool has_news = ledger->buffer.announced < ledger->buffer.next_number;

	if (has_news && (ended || eager || ledger->ready))
		return OP_STREAM_FILL;
	/* A run with no samples still makes a whole, empty stream. */
	if (ended)
		return ledger->greeted || stream->begun ? OP_STREAM_END : OP_STREAM_FILL;
	ledger->ready = false;
	ledger->reader_waiting = true;
	return OP_STREAM_WAIT;
}

/* The last record that is encoded but not yet handed out, or NULL. */
static const struct mark *last_pending(const struct op_stream *stream)
{
	const struct marks *marks = &stream->marks;

	return marks->passed < marks->all.count ? &marks->all.items[marks->all.count - 1] : NULL;
}

bool op_stream_can_extend(struct op_stream *stream)
{
	struct op_ledger *ledger = op_run_ledger(stream->run);
	const struct mark *last = last_pending(stream);
	LOCKED(&ledger->lock);

	return op_run_phase(stream->run) == OP_PHASE_ENDED &&
	       (last ? last->number : ledger->buffer.announced) < ledger->buffer.next_number;
}

/* Needs the lock. The caller frees `spans`, which is NULL when out of memory. */
static struct view look(const struct op_ledger *ledger, size_t max_spans)
{
	struct view view = { .spans = calloc(max_spans, sizeof(*view.spans)),
		             .from = ledger->buffer.announced };

	if (!view.spans)
		return view;
	view.count = op_event_buffer_peek(&ledger->buffer, view.spans, max_spans);
	view.to = view.count < max_spans ? ledger->buffer.next_number : 0;
	return view;
}

/* One pass over a view. */
struct encoding {
	struct op_encoder *encoder;
	struct op_text *text;
	struct marks *marks; /* or NULL */
	size_t enough;       /* it stops once the text has so much */
	bool may_wait;
	bool held_up; /* by an event that would have to wait for its names */
	uint64_t next;
	uint32_t samples;
	uint64_t
		*discarded; /* or NULL; if set, the text is emptied as it grows, and counted here */
};

static inline void add_mark(struct encoding *pass)
{
	if (pass->marks &&
	    !OP_VECTOR_PUSH(&pass->marks->all,
	                    (struct mark){ pass->next, (uint32_t)pass->text->size, pass->samples }))
		pass->text->failed = true;
}

static inline bool goes_on(const struct encoding *pass)
{
	return pass->text->size < pass->enough && !pass->text->failed && !pass->held_up;
}

static void tell_gap(struct encoding *pass, uint64_t number)
{
	pass->encoder->ops->lost(pass->encoder, number - pass->next, pass->text);
	pass->next = number;
	add_mark(pass);
}

/* False if the pass can go no further. */
static bool prepare_from(struct encoding *pass, struct op_span span, const struct op_event *event)
{
	span.first = event;
	if (!pass->may_wait)
		pass->held_up = true;
	else if (pass->encoder->ops->prepare(pass->encoder, &span) < 0)
		pass->text->failed = true;
	return goes_on(pass);
}

static void encode_span(struct encoding *pass, const struct op_span *span)
{
	struct op_encoder *encoder = pass->encoder;
	const struct op_encoder_ops *ops = encoder->ops;
	bool prepared = false;

	for (const struct op_event *event = span->first; event != span->end && goes_on(pass);
	     event = op_event_next(event)) {
		if (event->number < pass->next)
			continue;
		if (!prepared && !(ops->knows && ops->knows(encoder, span, event))) {
			if (!prepare_from(pass, *span, event))
				return;
			prepared = true;
		}
		if (event->number > pass->next)
			tell_gap(pass, event->number);
		ops->event(encoder, event, pass->text);
		pass->next = event->number + 1;
		pass->samples++;
		add_mark(pass);
		if (pass->discarded && pass->text->size >= MEASURE_BYTES) {
			*pass->discarded += pass->text->size;
			pass->text->size = 0;
		}
	}
}

/* Encodes what comes at or after `pass->next`. Puts the spans, and frees their array. */
static int encode(struct encoding *pass, const struct view *view)
{
	if (!view->spans)
		return -ENOMEM;
	pass->next = MAX(pass->next, view->from);
	for (const struct op_span *span = view->spans; span < view->spans + view->count; span++) {
		encode_span(pass, span);
		op_ref_put(span->memory);
	}
	free(view->spans);
	if (goes_on(pass) && view->to > pass->next)
		tell_gap(pass, view->to);
	return pass->text->failed ? -ENOMEM : 0;
}

/* Drops the bytes and marks that have been handed out. */
static void compact(struct op_stream *stream)
{
	struct marks *marks = &stream->marks;
	const uint32_t samples = marks->passed ? marks->all.items[marks->passed - 1].samples : 0;

	stream->bytes.size -= stream->sent;
	if (stream->bytes.size)
		memmove(stream->bytes.data, stream->bytes.data + stream->sent, stream->bytes.size);
	marks->all.count -= marks->passed;
	for (size_t i = 0; i < marks->all.count; i++) {
		marks->all.items[i] = marks->all.items[marks->passed + i];
		marks->all.items[i].end -= (uint32_t)stream->sent;
		marks->all.items[i].samples -= samples;
	}
	stream->sent = marks->passed = 0;
}

int op_stream_fill(struct op_stream *stream, size_t bytes, bool may_wait)
{
	struct op_ledger *ledger = op_run_ledger(stream->run);

	if (stream->broken)
		return -ENOMEM;
	if (!may_wait && !(stream->begun && stream->encoder->ops->knows))
		return -EAGAIN;
	compact(stream);
	if (!stream->begun)
		stream->encoder->ops->begin(stream->encoder, &stream->bytes);
	stream->begun = true;
	pthread_mutex_lock(&ledger->lock);
	/* Pending records are still in the buffer, each in a span of its own at worst. */
	const struct view view = look(ledger, SPANS_PER_FILL + stream->marks.all.count);

	/* What comes after this look gathers until it is due. */
	ledger->ready &= !view.to;
	pthread_mutex_unlock(&ledger->lock);

	const size_t before = stream->bytes.size;
	const struct mark *last = last_pending(stream);
	struct encoding pass = { stream->encoder,
		                 &stream->bytes,
		                 &stream->marks,
		                 before + bytes,
		                 may_wait,
		                 .next = last ? last->number : 0,
		                 .samples = last ? last->samples : 0 };

	stream->broken = encode(&pass, &view) < 0;
	if (stream->broken)
		stream->bytes.size = stream->marks.all.count = 0;
	/* A format may have no words for a record, and then no read will come to pass it. */
	else if (!stream->bytes.size)
		op_stream_advance(stream, 0);

	LOCKED(&ledger->lock);

	ledger->ready |= !goes_on(&pass);
	if (stream->broken)
		return -ENOMEM;
	return pass.held_up && stream->bytes.size == before ? -EAGAIN : 0;
}

struct op_cursor op_stream_bytes(const struct op_stream *stream)
{
	struct op_cursor bytes = op_cursor_over(stream->bytes.data, stream->bytes.size);

	op_cursor_take(&bytes, stream->sent);
	return bytes;
}

void op_stream_advance(struct op_stream *stream, size_t size)
{
	struct op_ledger *ledger = op_run_ledger(stream->run);
	struct marks *marks = &stream->marks;
	const size_t before = marks->passed;

	stream->sent += size;
	if (stream->sent == stream->bytes.size)
		marks->passed = marks->all.count;
	while (marks->passed < marks->all.count &&
	       marks->all.items[marks->passed].end <= stream->sent)
		marks->passed++;

	LOCKED(&ledger->lock);

	ledger->greeted |= stream->begun && stream->sent == stream->bytes.size;
	if (marks->passed == before)
		return;
	const struct mark *last = &marks->all.items[marks->passed - 1];

	ledger->greeted = true;
	op_event_buffer_consume(&ledger->buffer, last->number,
	                        last->samples -
	                                (before ? marks->all.items[before - 1].samples : 0));
}

static int encode_all(struct op_run *run, struct encoding pass)
{
	struct op_ledger *ledger = op_run_ledger(run);

	pthread_mutex_lock(&ledger->lock);
	const struct view view = look(ledger, op_event_buffer_span_count(&ledger->buffer) + 1);

	pthread_mutex_unlock(&ledger->lock);
	pass.enough = SIZE_MAX;
	pass.may_wait = true;
	pass.encoder->ops->begin(pass.encoder, pass.text);
	return encode(&pass, &view);
}

int op_stream_snapshot(struct op_run *run, struct op_encoder *encoder, struct op_text *text)
{
	return encode_all(run, (struct encoding){ encoder, text });
}

int op_stream_measure(struct op_run *run, struct op_encoder *encoder, uint64_t *bytes)
{
	AUTO_TEXT struct op_text text = { 0 };
	uint64_t discarded = 0;
	const int result =
		encode_all(run, (struct encoding){ encoder, &text, .discarded = &discarded });

	*bytes = discarded + text.size;
	return result;
}
