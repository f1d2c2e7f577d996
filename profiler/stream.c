#include "profiler/stream.h"

#include "base/vector.h"
#include "report/words.h"

enum {
	SPANS_PER_FILL = 16
};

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

/* Needs the lock. */
static void look(const struct op_ledger *ledger, size_t most, struct view *view)
{
	view->count = op_event_buffer_peek(&ledger->buffer, view->spans, most);
	view->from = ledger->buffer.announced;
	view->to = view->count < most ? ledger->buffer.next_number : 0;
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
	}
}

/* Puts the spans. */
static int encode(struct encoding *pass, const struct view *view)
{
	pass->next = view->from;
	for (const struct op_span *span = view->spans; span < view->spans + view->count; span++) {
		encode_span(pass, span);
		op_ref_put(span->memory);
	}
	if (goes_on(pass) && view->to > pass->next)
		tell_gap(pass, view->to);
	return pass->text->failed ? -ENOMEM : 0;
}

int op_stream_fill(struct op_stream *stream, size_t bytes, bool may_wait)
{
	struct op_ledger *ledger = op_run_ledger(stream->run);
	struct op_span spans[SPANS_PER_FILL];
	struct view view = { .spans = spans };

	if (stream->broken)
		return -ENOMEM;
	if (!may_wait && !(stream->begun && stream->encoder->ops->knows))
		return -EAGAIN;
	stream->bytes.size = stream->sent = stream->marks.all.count = stream->marks.passed = 0;
	if (!stream->begun)
		stream->encoder->ops->begin(stream->encoder, &stream->bytes);
	stream->begun = true;
	pthread_mutex_lock(&ledger->lock);
	look(ledger, ARRAY_SIZE(spans), &view);
	/* What comes after this look gathers until it is due. */
	ledger->ready &= !view.to;
	pthread_mutex_unlock(&ledger->lock);

	struct encoding pass = { stream->encoder, &stream->bytes, &stream->marks,
		                 stream->bytes.size + bytes, may_wait };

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
	return pass.held_up && !stream->bytes.size ? -EAGAIN : 0;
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

int op_stream_snapshot(struct op_run *run, struct op_encoder *encoder, struct op_text *text)
{
	struct op_ledger *ledger = op_run_ledger(run);
	struct view view = { 0 };

	pthread_mutex_lock(&ledger->lock);
	const size_t most = op_event_buffer_span_count(&ledger->buffer) + 1;
	AUTO_FREE struct op_span *spans = calloc(most, sizeof(*spans));

	view.spans = spans;
	if (spans)
		look(ledger, most, &view);
	pthread_mutex_unlock(&ledger->lock);
	if (!spans)
		return -ENOMEM;
	encoder->ops->begin(encoder, text);
	return encode(&(struct encoding){ encoder, text, .enough = SIZE_MAX, .may_wait = true },
	              &view);
}
