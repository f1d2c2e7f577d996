#include "fs/legacy/word_buffer.h"

#include "base/table.h"
#include "base/vector.h"
#include "report/stream/oprofile.h"

enum {
	/* What a read may have beside its samples: a module record, and a closing CPU switch. */
	FRAMING_WORDS = 5,
	/* More than all context switch records together with the longest sample record. */
	SAMPLE_WORDS = 40,
	/* A cookie switch and an address pair. */
	CALLER_WORDS = 5,
};

struct op_word_buffer {
	struct op_cookies *cookies;
	struct op_encoder *encoder;
	struct op_text words;
	size_t max_bytes;
	bool traces;
	bool full;
	uint64_t modules; /* their fingerprint, as the reader last saw them */

	/* One span that has left the run, by CPU and then time, and how much is encoded. */
	struct op_span span;
	OP_VECTOR(const struct op_buffered_sample *) events;
	size_t encoded;
};

uint64_t op_word_buffer_min(uint64_t depth)
{
	return FRAMING_WORDS + SAMPLE_WORDS + depth * CALLER_WORDS;
}

/* A module's directory gets a new inode each time that it is loaded. */
static uint64_t fingerprint_modules(void)
{
	AUTO_CLOSEDIR DIR *dir = opendir("/sys/module");
	uint64_t sum = 0;

	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		sum += op_hash_mix(entry->d_ino, 0);
	return sum;
}

struct op_word_buffer *op_word_buffer_new(uint64_t capacity, struct op_cookies *cookies)
{
	struct op_word_buffer *buffer = calloc(1, sizeof(*buffer));

	if (!buffer)
		return NULL;
	buffer->cookies = cookies;
	buffer->max_bytes = (size_t)(capacity - FRAMING_WORDS) * OP_WORD_BYTES;
	buffer->modules = fingerprint_modules();
	return buffer;
}

static void drop_encoder(struct op_word_buffer *buffer)
{
	if (buffer->encoder)
		buffer->encoder->ops->free(buffer->encoder);
	buffer->encoder = NULL;
}

void op_word_buffer_free(struct op_word_buffer *buffer)
{
	if (!buffer)
		return;
	drop_encoder(buffer);
	op_ref_put(buffer->span.memory);
	free(buffer->events.items);
	op_text_free(&buffer->words);
	free(buffer);
}

static int by_cpu(const void *left, const void *right)
{
	const struct op_buffered_sample *a = *(const struct op_buffered_sample *const *)left;
	const struct op_buffered_sample *b = *(const struct op_buffered_sample *const *)right;

	if (a->cpu != b->cpu)
		return a->cpu < b->cpu ? -1 : 1;
	return (a->number > b->number) - (a->number < b->number);
}

/*
 * Returns the number of samples in the run's oldest span, or -ENOMEM. As in the original, they are
 * grouped by CPU: in time order nearly each would restate its context, at eight times the size.
 */
static int take_span(struct op_word_buffer *buffer, struct op_results *results)
{
	op_ref_put(TAKE(buffer->span.memory));
	buffer->events.count = buffer->encoded = 0;
	pthread_mutex_lock(&results->lock);
	const bool found = op_event_buffer_peek(&results->buffer, &buffer->span, 1);

	/* A trace ends only where the next begins, so once one sample is a trace, all must be. */
	if (results->current.stats.depth && !buffer->traces) {
		buffer->traces = true;
		drop_encoder(buffer);
	}
	if (!found)
		op_event_buffer_consume(&results->buffer, results->buffer.next_number, 0);
	results->ready = false;
	results->reader_waiting = true;
	pthread_mutex_unlock(&results->lock);
	if (!found)
		return 0;

	if (!buffer->encoder)
		buffer->encoder = op_oprofile_encoder_new(
			buffer->cookies, &(struct op_run_stats){ .depth = buffer->traces });
	if (!buffer->encoder || buffer->encoder->ops->prepare(buffer->encoder, &buffer->span) < 0)
		return -ENOMEM;
	uint64_t end = 0;

	for (const struct op_buffered_sample *buffered = buffer->span.first;
	     buffered != buffer->span.end; buffered = op_buffered_sample_next(buffered)) {
		if (!OP_VECTOR_PUSH(&buffer->events, buffered)) {
			buffer->events.count = 0;
			return -ENOMEM;
		}
		end = buffered->number + 1;
	}
	qsort(buffer->events.items, buffer->events.count, sizeof(*buffer->events.items), by_cpu);

	LOCKED(&results->lock);

	op_event_buffer_consume(&results->buffer, end, buffer->events.count);
	return (int)buffer->events.count;
}

/* Truncates the words to `size`, and clears any failure past that point. */
static void cut_words(struct op_word_buffer *buffer, size_t size)
{
	buffer->words.size = size;
	buffer->words.failed = false;
	if (buffer->encoder)
		buffer->encoder->ops->begin(buffer->encoder, &buffer->words);
}

int op_word_buffer_fill(struct op_word_buffer *buffer, struct op_run *run)
{
	while (!buffer->full) {
		const size_t before = buffer->words.size;

		if (buffer->encoded == buffer->events.count) {
			const int count = take_span(buffer, op_run_results(run));

			if (count <= 0)
				return count;
		}
		buffer->encoder->ops->buffered(
			buffer->encoder, buffer->events.items[buffer->encoded], &buffer->words);
		if (buffer->words.failed) {
			cut_words(buffer, before);
			return -ENOMEM;
		}
		buffer->full = buffer->words.size > buffer->max_bytes;
		if (buffer->full)
			cut_words(buffer, before);
		else
			buffer->encoded++;
	}
	return 0;
}

uint64_t op_word_buffer_level(const struct op_word_buffer *buffer)
{
	return buffer->words.size / OP_WORD_BYTES;
}

bool op_word_buffer_is_full(const struct op_word_buffer *buffer)
{
	return buffer->full;
}

int op_word_buffer_take(struct op_word_buffer *buffer, struct op_text *words)
{
	op_text_free(words);
	if (!buffer->words.size)
		return 0;
	const uint64_t modules = fingerprint_modules();

	if (modules != buffer->modules)
		op_oprofile_add_code(words, OP_OPROFILE_CODE_MODULE);
	op_text_bytes(words, buffer->words.data, buffer->words.size);
	/* oprofiled drops an IBS record that ends a read. */
	op_oprofile_add_switch(words, OP_OPROFILE_CODE_CPU, 0);
	if (words->failed) {
		op_text_free(words);
		return -ENOMEM;
	}
	buffer->modules = modules;
	buffer->full = false;
	cut_words(buffer, 0);
	return 0;
}
