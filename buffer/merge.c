#include "buffer/merge.h"

#include "buffer/entry_codec.h"

enum {
	LINE_BYTES = 64,
	FETCHED_BYTES = 8 * LINE_BYTES, /* an entry with registers, and the header of the next */
};

struct queue {
	struct op_cpu_buffer buffer;
	struct op_entry_task written;
	struct op_entry_task read;
	uint64_t newest;
	size_t stack_bytes; /* that lie outside the entries, and count as if they did not */
	size_t own_bytes;   /* the first so many of the buffer have no stack that is only lent */
	bool lending;
};

/* The oldest entry of a queue that has any. */
struct head {
	uint64_t time;
	uint32_t queue;
};

struct op_staging {
	uint32_t cpus;
	uint32_t crowded; /* queues over half full */
	uint64_t merged;  /* the time of the last item popped */
	struct head *heap;
	uint32_t heap_count;
	struct queue queues[]; /* changes by CPU, then samples by CPU */
};

struct op_staging *op_staging_new(uint32_t cpus, size_t queue_bytes)
{
	const size_t count = (size_t)cpus * 2;
	AUTO_FREE struct op_staging *staging =
		calloc(1, sizeof(*staging) + count * sizeof(staging->queues[0]));

	if (!staging || !(staging->heap = calloc(count, sizeof(*staging->heap))))
		return NULL;
	staging->cpus = cpus;
	for (size_t i = 0; i < count; i++)
		staging->queues[i].buffer.limit = queue_bytes;
	return TAKE(staging);
}

void op_staging_free(struct op_staging *staging)
{
	if (!staging)
		return;
	while (staging->heap_count)
		op_staging_pop(staging);
	for (uint32_t i = 0; i < staging->cpus * 2; i++)
		op_cpu_buffer_free(&staging->queues[i].buffer);
	free(staging->heap);
	free(staging);
}

static bool is_before(struct head a, struct head b)
{
	return a.time < b.time || (a.time == b.time && a.queue < b.queue);
}

static void heap_push(struct op_staging *staging, struct head head)
{
	uint32_t at = staging->heap_count++;

	for (; at && is_before(head, staging->heap[(at - 1) / 2]); at = (at - 1) / 2)
		staging->heap[at] = staging->heap[(at - 1) / 2];
	staging->heap[at] = head;
}

static void heap_replace_top(struct op_staging *staging, struct head head)
{
	struct head *heap = staging->heap;
	uint32_t at = 0;

	for (uint32_t child; (child = 2 * at + 1) < staging->heap_count; at = child) {
		if (child + 1 < staging->heap_count && is_before(heap[child + 1], heap[child]))
			child++;
		if (!is_before(heap[child], head))
			break;
		heap[at] = heap[child];
	}
	heap[at] = head;
}

static size_t used(const struct queue *queue)
{
	return queue->buffer.write - queue->buffer.read + queue->stack_bytes;
}

static bool is_crowded(const struct queue *queue, size_t bytes)
{
	return bytes > queue->buffer.limit / 2;
}

/*
 * A record is stamped before it is written, so an interrupt or a paused virtual CPU can make it
 * land behind a later one. It takes that one's time, which keeps every output in order.
 */
static uint64_t in_order(const struct op_staging *staging, const struct queue *queue, uint64_t time)
{
	return MAX(time, MAX(queue->newest, staging->merged));
}

/* Notes an entry added to a queue that held `before` bytes. */
static inline bool added(struct op_staging *staging, struct queue *queue, size_t before,
                         uint64_t time)
{
	if (!before)
		heap_push(staging, (struct head){ time, (uint32_t)(queue - staging->queues) });
	staging->crowded += is_crowded(queue, used(queue)) && !is_crowded(queue, before);
	queue->newest = time;
	return true;
}

static inline bool add_sample(struct op_staging *staging, const struct op_sample *sample, bool lent)
{
	struct queue *queue = &staging->queues[staging->cpus + sample->cpu];
	const uint64_t time = in_order(staging, queue, sample->time);
	const size_t before = used(queue);
	const size_t outside = lent ? sample->capture.stack_size : 0;

	if (before + outside > queue->buffer.limit ||
	    !op_encode_sample(&queue->buffer, &queue->written, time, sample, lent))
		return false;
	queue->stack_bytes += outside;
	queue->lending |= lent;
	return added(staging, queue, before, time);
}

bool op_staging_add_sample(struct op_staging *staging, const struct op_sample *sample)
{
	return add_sample(staging, sample, false);
}

bool op_staging_lend_sample(struct op_staging *staging, const struct op_sample *sample)
{
	return add_sample(staging, sample, sample->capture.stack_size);
}

bool op_staging_add_change(struct op_staging *staging, const struct op_change *change)
{
	/* Scheduling comes through the ring of samples, and is in order only with them. */
	const uint32_t first = op_change_is_scheduling(change) ? staging->cpus : 0;
	struct queue *queue = &staging->queues[first + change->cpu];
	const uint64_t time = in_order(staging, queue, change->time);
	const size_t before = used(queue);

	return op_encode_change(&queue->buffer, time, change) &&
	       added(staging, queue, before, time);
}

bool op_staging_add_loss(struct op_staging *staging, uint32_t cpu, uint64_t time, uint64_t count)
{
	struct queue *queue = &staging->queues[staging->cpus + cpu];
	const uint64_t ordered = in_order(staging, queue, time);
	const size_t before = used(queue);

	return op_encode_loss(&queue->buffer, ordered, count) &&
	       added(staging, queue, before, ordered);
}

bool op_staging_is_crowded(const struct op_staging *staging)
{
	return staging->crowded;
}

uint64_t op_staging_oldest(const struct op_staging *staging)
{
	return staging->heap_count ? staging->heap[0].time : UINT64_MAX;
}

uint64_t op_staging_merged(const struct op_staging *staging)
{
	return staging->merged;
}

void op_staging_skip_to(struct op_staging *staging, uint64_t time)
{
	staging->merged = MAX(staging->merged, time);
}

bool op_staging_peek(struct op_staging *staging, uint64_t horizon, struct op_item *item)
{
	if (!staging->heap_count || staging->heap[0].time > horizon)
		return false;
	const uint32_t index = staging->heap[0].queue;
	struct queue *queue = &staging->queues[index];

	op_decode_entry(op_cpu_buffer_oldest(&queue->buffer), &queue->read,
	                index < staging->cpus ? index : index - staging->cpus, item);
	return true;
}

void op_staging_pop(struct op_staging *staging)
{
	const struct head top = staging->heap[0];
	struct queue *queue = &staging->queues[top.queue];
	const size_t before = used(queue);
	const struct op_entry_header *oldest = op_cpu_buffer_oldest(&queue->buffer);
	const struct op_loan *loan = op_entry_loan(oldest);

	if (loan) {
		queue->stack_bytes -= (size_t)loan->size;
		free(loan->copy);
	}
	queue->own_bytes -= MIN(queue->own_bytes, op_entry_bytes(oldest->words));
	staging->merged = top.time;
	op_cpu_buffer_pop(&queue->buffer);
	staging->crowded -= is_crowded(queue, before) && !is_crowded(queue, used(queue));

	const struct op_entry_header *next = op_cpu_buffer_oldest(&queue->buffer);

	/* With many CPUs, the queues do not fit in the cache. */
	for (size_t at = 0; loan && next && at < FETCHED_BYTES; at += LINE_BYTES)
		__builtin_prefetch((const uint8_t *)next + at);
	heap_replace_top(staging, next ? (struct head){ next->time, top.queue }
	                               : staging->heap[--staging->heap_count]);
}

/* Without memory for its copy, a sample has no stack, and is counted as cut. */
static void end_loans(struct queue *queue)
{
	const struct op_cpu_buffer *buffer = &queue->buffer;

	for (size_t at = buffer->read + queue->own_bytes; queue->lending && at < buffer->write;) {
		const struct op_entry_header *header =
			(const struct op_entry_header *)(buffer->bytes + at);
		struct op_loan *loan = op_entry_loan(header);

		if (loan) {
			loan->copy = malloc((size_t)loan->size);
			loan->stack = loan->copy
			                      ? memcpy(loan->copy, loan->stack, (size_t)loan->size)
			                      : NULL;
		}
		at += op_entry_bytes(header->words);
	}
	queue->own_bytes = buffer->write - buffer->read;
	queue->lending = false;
}

void op_staging_tidy(struct op_staging *staging)
{
	for (uint32_t i = 0; i < staging->cpus * 2; i++) {
		end_loans(&staging->queues[i]);
		op_cpu_buffer_tidy(&staging->queues[i].buffer);
	}
}
