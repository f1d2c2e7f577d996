#include "profiler/reader.h"

#include "base/vector.h"
#include "report/stream/oprofile.h"

enum {
	SPANS_PER_FILL = 16
};

/* Measuring discards its bytes in pieces of this size, which stay in the CPU's cache. */
#define MEASURE_BYTES (64 * KIB)

/* The end of a record in the encoded bytes, and the reader's position once it has that record. */
struct mark {
	uint64_t number;
	uint32_t end;
	uint32_t samples; /* so far in this fill */
};

struct marks {
	OP_VECTOR(struct mark) all;
	size_t passed;
};

struct op_reader {
	struct op_run *run;
	struct op_encoder *encoder;
	struct op_text bytes;
	size_t sent;
	struct marks marks;
	size_t skipped; /* of the header */
	bool begun;
	bool finished; /* the encoder has had its `end` */
	bool broken;   /* the encoder's state includes records that the reader never got */
};

/* A snapshot of the event buffer's spans. */
struct view {
	struct op_span *spans;
	size_t count;
	uint64_t from; /* the first sequence number that no reader has consumed */
	uint64_t to;   /* 0 unless the spans cover the whole buffer */
};

struct op_encoder *op_encoder_for(struct op_run *run, enum op_buffer_format format,
                                  struct op_symbolizer *symbolizer, struct op_cookies *cookies)
{
	struct op_results *results = op_run_results(run);
	struct op_run_stats stats;

	pthread_mutex_lock(&results->lock);
	op_results_stats(results, OP_VIEW_RUN, &stats);
	pthread_mutex_unlock(&results->lock);
	if (format == OP_FORMAT_OPROFILE)
		return op_oprofile_encoder_new(cookies, &stats);
	if (format == OP_FORMAT_TEXT_AND_PERF)
		return op_pair_encoder_new(symbolizer, &stats);
	return format == OP_FORMAT_PERF ? op_perf_encoder_new(symbolizer, &stats)
	                                : op_text_encoder_new(symbolizer, &stats);
}

struct op_reader *op_reader_new(struct op_run *run, struct op_encoder *encoder)
{
	struct op_reader *reader = encoder ? calloc(1, sizeof(*reader)) : NULL;

	if (reader)
		*reader = (struct op_reader){ .run = op_run_get(run), .encoder = encoder };
	else if (encoder)
		encoder->ops->free(encoder);
	return reader;
}

void op_reader_free(struct op_reader *reader)
{
	if (!reader)
		return;
	reader->encoder->ops->free(reader->encoder);
	op_run_put(reader->run);
	op_text_free(&reader->bytes);
	free(reader->marks.all.items);
	free(reader);
}

const struct op_run *op_reader_run(const struct op_reader *reader)
{
	return reader->run;
}

bool op_reader_is_drained(struct op_run *run)
{
	struct op_results *results = op_run_results(run);
	LOCKED(&results->lock);

	return op_run_phase(run) == OP_PHASE_ENDED && results->header_sent &&
	       results->buffer.announced == results->buffer.next_number;
}

enum op_reader_state op_reader_state(struct op_reader *reader, bool eager)
{
	struct op_results *results = op_run_results(reader->run);

	if (reader->sent < reader->bytes.size)
		return OP_READER_BYTES;

	LOCKED(&results->lock);
	const bool ended = op_run_phase(reader->run) == OP_PHASE_ENDED;
	const bool has_news = results->buffer.announced < results->buffer.next_number;

	if (has_news && (ended || eager || results->ready))
		return OP_READER_FILL;
	/* A run with no samples still makes a whole, empty stream. */
	if (ended && !reader->begun)
		return results->header_sent ? OP_READER_END : OP_READER_FILL;
	if (ended)
		return reader->finished || !reader->encoder->ops->end ? OP_READER_END
		                                                      : OP_READER_FILL;
	results->ready = false;
	results->reader_waiting = true;
	return OP_READER_WAIT;
}

/* The last record that is encoded but not yet handed out, or NULL. */
static const struct mark *last_pending(const struct op_reader *reader)
{
	const struct marks *marks = &reader->marks;

	return marks->passed < marks->all.count ? &marks->all.items[marks->all.count - 1] : NULL;
}

bool op_reader_can_extend(struct op_reader *reader)
{
	struct op_results *results = op_run_results(reader->run);
	const struct mark *last = last_pending(reader);
	LOCKED(&results->lock);

	return op_run_phase(reader->run) == OP_PHASE_ENDED &&
	       (last ? last->number : results->buffer.announced) < results->buffer.next_number;
}

/* Needs the lock. The caller frees `spans`, which is NULL when out of memory. */
static struct view take_view(const struct op_results *results, size_t max_spans)
{
	struct view view = { .spans = calloc(max_spans, sizeof(*view.spans)),
		             .from = results->buffer.announced };

	if (!view.spans)
		return view;
	view.count = op_event_buffer_peek(&results->buffer, view.spans, max_spans);
	view.to = view.count < max_spans ? results->buffer.next_number : 0;
	return view;
}

/* One pass over a view. */
struct encoding {
	struct op_encoder *encoder;
	struct op_text *text;
	struct marks *marks; /* or NULL */
	size_t enough;       /* the pass stops once the text is this long */
	bool may_wait;
	bool held_up; /* by a sample whose symbolization would have to wait */
	bool ends;    /* the view has the last samples of the run */
	bool ended;
	uint64_t next;
	uint32_t samples;
	/* Or NULL; if set, the text is emptied as it grows, and counted here. */
	uint64_t *discarded;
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

/* Returns false if the pass can go no further. */
static bool prepare_from(struct encoding *pass, struct op_span span,
                         const struct op_buffered_sample *buffered)
{
	span.first = buffered;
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

	for (const struct op_buffered_sample *buffered = span->first;
	     buffered != span->end && goes_on(pass); buffered = op_buffered_sample_next(buffered)) {
		if (buffered->number < pass->next)
			continue;
		if (!prepared && !(ops->knows && ops->knows(encoder, span, buffered))) {
			if (!prepare_from(pass, *span, buffered))
				return;
			prepared = true;
		}
		if (buffered->number > pass->next)
			tell_gap(pass, buffered->number);
		ops->buffered(encoder, buffered, pass->text);
		pass->next = buffered->number + 1;
		pass->samples++;
		add_mark(pass);
		if (pass->discarded && pass->text->size >= MEASURE_BYTES) {
			*pass->discarded += pass->text->size;
			pass->text->size = 0;
		}
	}
}

/* Encodes what comes at or after `pass->next`. Releases the spans, and frees their array. */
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
	pass->ended = pass->ends && pass->may_wait && goes_on(pass);
	if (pass->ended && pass->encoder->ops->end)
		pass->encoder->ops->end(pass->encoder, pass->text);
	return pass->text->failed ? -ENOMEM : 0;
}

/* Drops the bytes and marks that have been handed out. */
static void compact(struct op_reader *reader)
{
	struct marks *marks = &reader->marks;
	const uint32_t samples = marks->passed ? marks->all.items[marks->passed - 1].samples : 0;

	reader->bytes.size -= reader->sent;
	if (reader->bytes.size)
		memmove(reader->bytes.data, reader->bytes.data + reader->sent, reader->bytes.size);
	marks->all.count -= marks->passed;
	for (size_t i = 0; i < marks->all.count; i++) {
		marks->all.items[i] = marks->all.items[marks->passed + i];
		marks->all.items[i].end -= (uint32_t)reader->sent;
		marks->all.items[i].samples -= samples;
	}
	reader->sent = marks->passed = 0;
}

void op_reader_skip(struct op_reader *reader, size_t size)
{
	reader->skipped = size;
}

static void begin(struct op_reader *reader)
{
	reader->encoder->ops->begin(reader->encoder, &reader->bytes);
	reader->sent = MIN(reader->skipped, reader->bytes.size);
	reader->begun = true;
}

int op_reader_fill(struct op_reader *reader, size_t bytes, bool may_wait)
{
	struct op_results *results = op_run_results(reader->run);

	if (reader->broken)
		return -ENOMEM;
	if (!may_wait && !(reader->begun && reader->encoder->ops->knows))
		return -EAGAIN;
	compact(reader);
	if (!reader->begun)
		begin(reader);
	pthread_mutex_lock(&results->lock);
	/* Pending records are still in the buffer, each in a span of its own at worst. */
	const struct view view = take_view(results, SPANS_PER_FILL + reader->marks.all.count);
	const bool is_last = view.to == results->buffer.next_number &&
	                     op_run_phase(reader->run) == OP_PHASE_ENDED;

	/* Samples that arrive after this snapshot gather until they are due. */
	results->ready &= !view.to;
	pthread_mutex_unlock(&results->lock);

	const size_t before = reader->bytes.size;
	const struct mark *last = last_pending(reader);
	struct encoding pass = { reader->encoder,
		                 &reader->bytes,
		                 &reader->marks,
		                 before + bytes,
		                 may_wait,
		                 .next = last ? last->number : 0,
		                 .samples = last ? last->samples : 0 };

	pass.ends = is_last && !reader->finished;
	reader->broken = encode(&pass, &view) < 0;
	reader->finished |= pass.ended;
	if (reader->broken)
		reader->bytes.size = reader->marks.all.count = 0;
	/* A format may encode a record as no bytes, and then no read will come to consume it. */
	else if (!reader->bytes.size)
		op_reader_advance(reader, 0);

	LOCKED(&results->lock);

	results->ready |= !goes_on(&pass);
	if (reader->broken)
		return -ENOMEM;
	return pass.held_up && reader->bytes.size == before ? -EAGAIN : 0;
}

bool op_reader_pad(struct op_reader *reader)
{
	const struct op_encoder_ops *ops = reader->encoder->ops;

	if (reader->broken || !ops->pad)
		return false;
	compact(reader);
	if (reader->begun)
		ops->pad(reader->encoder, &reader->bytes);
	else
		begin(reader);
	reader->broken = reader->bytes.failed;
	if (reader->broken)
		reader->bytes.size = 0;
	return !reader->broken;
}

struct op_cursor op_reader_bytes(const struct op_reader *reader)
{
	struct op_cursor bytes = op_cursor_over(reader->bytes.data, reader->bytes.size);

	op_cursor_take(&bytes, reader->sent);
	return bytes;
}

void op_reader_advance(struct op_reader *reader, size_t size)
{
	struct op_results *results = op_run_results(reader->run);
	struct marks *marks = &reader->marks;
	const size_t before = marks->passed;

	reader->sent += size;
	if (reader->sent == reader->bytes.size)
		marks->passed = marks->all.count;
	while (marks->passed < marks->all.count &&
	       marks->all.items[marks->passed].end <= reader->sent)
		marks->passed++;

	LOCKED(&results->lock);

	results->header_sent |= reader->begun && reader->sent == reader->bytes.size;
	if (marks->passed == before)
		return;
	const struct mark *last = &marks->all.items[marks->passed - 1];

	results->header_sent = true;
	op_event_buffer_consume(&results->buffer, last->number,
	                        last->samples -
	                                (before ? marks->all.items[before - 1].samples : 0));
}

static int encode_all(struct op_run *run, struct encoding pass)
{
	struct op_results *results = op_run_results(run);

	pthread_mutex_lock(&results->lock);
	const struct view view =
		take_view(results, op_event_buffer_span_count(&results->buffer) + 1);

	pthread_mutex_unlock(&results->lock);
	pass.enough = SIZE_MAX;
	pass.may_wait = true;
	pass.encoder->ops->begin(pass.encoder, pass.text);
	return encode(&pass, &view);
}

int op_reader_snapshot(struct op_run *run, struct op_encoder *encoder, struct op_text *text)
{
	return encode_all(run, (struct encoding){ encoder, text });
}

int op_reader_measure(struct op_run *run, struct op_encoder *encoder, uint64_t *bytes)
{
	AUTO_TEXT struct op_text text = { 0 };
	uint64_t discarded = 0;
	const int result =
		encode_all(run, (struct encoding){ encoder, &text, .discarded = &discarded });

	*bytes = discarded + text.size;
	return result;
}
