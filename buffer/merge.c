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
	bool held; /* the lender keeps the stacks in place past the next compaction */
};

/* The oldest entry of a queue that has any. */
struct head {
	uint64_t time;
	uint32_t queue;
};

struct op_merge_queue {
	uint32_t cpus;
	uint32_t over_half_full; /* queues over half full */
	uint64_t merged;         /* the time of the last item popped */
	struct head *heap;
	uint32_t heap_count;
	struct queue queues[]; /* changes by CPU, then samples by CPU */
};

struct op_merge_queue *op_merge_queue_new(uint32_t cpus, size_t queue_bytes)
{
	const size_t count = (size_t)cpus * 2;
	AUTO_FREE struct op_merge_queue *merge_queue =
		calloc(1, sizeof(*merge_queue) + count * sizeof(merge_queue->queues[0]));

	if (!merge_queue || !(merge_queue->heap = calloc(count, sizeof(*merge_queue->heap))))
		return NULL;
	merge_queue->cpus = cpus;
	for (size_t i = 0; i < count; i++)
		merge_queue->queues[i].buffer.limit = queue_bytes;
	return TAKE(merge_queue);
}

void op_merge_queue_free(struct op_merge_queue *merge_queue)
{
	if (!merge_queue)
		return;
	while (merge_queue->heap_count)
		op_merge_queue_pop(merge_queue);
	for (uint32_t i = 0; i < merge_queue->cpus * 2; i++)
		op_cpu_buffer_free(&merge_queue->queues[i].buffer);
	free(merge_queue->heap);
	free(merge_queue);
}

static bool is_before(struct head a, struct head b)
{
	return a.time < b.time || (a.time == b.time && a.queue < b.queue);
}

static void heap_push(struct op_merge_queue *merge_queue, struct head head)
{
	uint32_t at = merge_queue->heap_count++;

	for (; at && is_before(head, merge_queue->heap[(at - 1) / 2]); at = (at - 1) / 2)
		merge_queue->heap[at] = merge_queue->heap[(at - 1) / 2];
	merge_queue->heap[at] = head;
}

static void heap_replace_top(struct op_merge_queue *merge_queue, struct head head)
{
	struct head *heap = merge_queue->heap;
	uint32_t at = 0;

	for (uint32_t child; (child = 2 * at + 1) < merge_queue->heap_count; at = child) {
		if (child + 1 < merge_queue->heap_count && is_before(heap[child + 1], heap[child]))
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

static bool is_over_half_full(const struct queue *queue, size_t bytes)
{
	return bytes > queue->buffer.limit / 2;
}

/*
 * A record is stamped before it is written, so an interrupt or a paused virtual CPU can make it
 * land behind a later one. It takes that one's time, which keeps every output in order.
 */
static uint64_t in_order(const struct op_merge_queue *merge_queue, const struct queue *queue,
                         uint64_t time)
{
	return MAX(time, MAX(queue->newest, merge_queue->merged));
}

/* Notes an entry added to a queue that held `before` bytes. */
static inline bool added(struct op_merge_queue *merge_queue, struct queue *queue, size_t before,
                         uint64_t time)
{
	if (!before)
		heap_push(merge_queue,
		          (struct head){ time, (uint32_t)(queue - merge_queue->queues) });
	merge_queue->over_half_full +=
		is_over_half_full(queue, used(queue)) && !is_over_half_full(queue, before);
	queue->newest = time;
	return true;
}

static inline bool add_sample(struct op_merge_queue *merge_queue, const struct op_sample *sample,
                              bool borrowed)
{
	struct queue *queue = &merge_queue->queues[merge_queue->cpus + sample->cpu];
	const uint64_t time = in_order(merge_queue, queue, sample->time);
	const size_t before = used(queue);
	const size_t outside = borrowed ? sample->capture.stack_size : 0;

	if (before + outside > queue->buffer.limit ||
	    !op_encode_sample(&queue->buffer, &queue->written, time, sample, borrowed))
		return false;
	queue->stack_bytes += outside;
	queue->lending |= borrowed;
	return added(merge_queue, queue, before, time);
}

bool op_merge_queue_add_sample(struct op_merge_queue *merge_queue, const struct op_sample *sample)
{
	return add_sample(merge_queue, sample, false);
}

bool op_merge_queue_add_borrowed(struct op_merge_queue *merge_queue, const struct op_sample *sample)
{
	return add_sample(merge_queue, sample, sample->capture.stack_size);
}

static bool add_sideband(struct op_merge_queue *merge_queue, uint32_t first,
                         const struct op_sideband *sideband)
{
	struct queue *queue = &merge_queue->queues[first + sideband->cpu];
	const uint64_t time = in_order(merge_queue, queue, sideband->time);
	const size_t before = used(queue);

	return op_encode_sideband(&queue->buffer, time, sideband) &&
	       added(merge_queue, queue, before, time);
}

bool op_merge_queue_add_sideband(struct op_merge_queue *merge_queue,
                                 const struct op_sideband *sideband)
{
	/* Scheduling comes through the ring of samples, and is in order only with them. */
	return add_sideband(merge_queue,
	                    op_sideband_is_scheduling(sideband) ? merge_queue->cpus : 0, sideband);
}

bool op_merge_queue_add_change(struct op_merge_queue *merge_queue,
                               const struct op_sideband *sideband)
{
	return add_sideband(merge_queue, 0, sideband);
}

bool op_merge_queue_add_loss(struct op_merge_queue *merge_queue, uint32_t cpu, uint64_t time,
                             uint64_t count)
{
	struct queue *queue = &merge_queue->queues[merge_queue->cpus + cpu];
	const uint64_t ordered = in_order(merge_queue, queue, time);
	const size_t before = used(queue);

	return op_encode_loss(&queue->buffer, ordered, count) &&
	       added(merge_queue, queue, before, ordered);
}

bool op_merge_queue_is_over_half_full(const struct op_merge_queue *merge_queue)
{
	return merge_queue->over_half_full;
}

bool op_merge_queue_has_backlog(const struct op_merge_queue *merge_queue)
{
	for (uint32_t i = 0; i < merge_queue->heap_count; i++) {
		const struct queue *queue = &merge_queue->queues[merge_queue->heap[i].queue];

		if (used(queue) > queue->buffer.limit / 8)
			return true;
	}
	return false;
}

uint64_t op_merge_queue_oldest(const struct op_merge_queue *merge_queue)
{
	return merge_queue->heap_count ? merge_queue->heap[0].time : UINT64_MAX;
}

uint64_t op_merge_queue_merged(const struct op_merge_queue *merge_queue)
{
	return merge_queue->merged;
}

void op_merge_queue_skip_to(struct op_merge_queue *merge_queue, uint64_t time)
{
	merge_queue->merged = MAX(merge_queue->merged, time);
}

bool op_merge_queue_peek(struct op_merge_queue *merge_queue, uint64_t horizon, struct op_item *item)
{
	if (!merge_queue->heap_count || merge_queue->heap[0].time > horizon)
		return false;
	const uint32_t index = merge_queue->heap[0].queue;
	struct queue *queue = &merge_queue->queues[index];

	op_decode_entry(op_cpu_buffer_oldest(&queue->buffer), &queue->read,
	                index < merge_queue->cpus ? index : index - merge_queue->cpus, item);
	return true;
}

void op_merge_queue_pop(struct op_merge_queue *merge_queue)
{
	const struct head top = merge_queue->heap[0];
	struct queue *queue = &merge_queue->queues[top.queue];
	const size_t before = used(queue);
	const struct op_entry_header *oldest = op_cpu_buffer_oldest(&queue->buffer);
	const struct op_borrowed_stack *borrowed_stack = op_entry_borrowed_stack(oldest);

	if (borrowed_stack) {
		queue->stack_bytes -= (size_t)borrowed_stack->size;
		free(borrowed_stack->copy);
	}
	queue->own_bytes -= MIN(queue->own_bytes, op_entry_bytes(oldest->words));
	merge_queue->merged = top.time;
	op_cpu_buffer_pop(&queue->buffer);
	merge_queue->over_half_full -=
		is_over_half_full(queue, before) && !is_over_half_full(queue, used(queue));

	const struct op_entry_header *next = op_cpu_buffer_oldest(&queue->buffer);

	/* With many CPUs, the queues do not fit in the cache. */
	for (size_t at = 0; borrowed_stack && next && at < FETCHED_BYTES; at += LINE_BYTES)
		__builtin_prefetch((const uint8_t *)next + at);
	heap_replace_top(merge_queue, next ? (struct head){ next->time, top.queue }
	                                   : merge_queue->heap[--merge_queue->heap_count]);
}

void op_merge_queue_visit(const struct op_merge_queue *merge_queue, uint64_t from,
                          void (*visit)(void *context, const struct op_sample *sample),
                          void *context)
{
	for (uint32_t cpu = 0; cpu < merge_queue->cpus; cpu++) {
		const struct queue *queue = &merge_queue->queues[merge_queue->cpus + cpu];
		struct op_entry_task task = queue->read;
		struct op_item item;

		for (size_t at = queue->buffer.read;
		     queue->newest > from && at < queue->buffer.write;) {
			const struct op_entry_header *header =
				(const struct op_entry_header *)(queue->buffer.bytes + at);

			op_decode_entry(header, &task, cpu, &item);
			if (item.kind == OP_ITEM_SAMPLE && item.sample.time > from)
				visit(context, &item.sample);
			at += op_entry_bytes(header->words);
		}
	}
}

bool op_merge_queue_keep_borrowed(struct op_merge_queue *merge_queue, uint32_t cpu,
                                  bool (*hold)(void *context, const uint8_t *stack), void *context)
{
	struct queue *queue = &merge_queue->queues[merge_queue->cpus + cpu];
	const struct op_cpu_buffer *buffer = &queue->buffer;

	queue->held = true;
	for (size_t at = buffer->read + queue->own_bytes; queue->held && at < buffer->write;) {
		const struct op_entry_header *header =
			(const struct op_entry_header *)(buffer->bytes + at);
		const struct op_borrowed_stack *borrowed_stack = op_entry_borrowed_stack(header);

		queue->held = !borrowed_stack || hold(context, borrowed_stack->stack);
		at += op_entry_bytes(header->words);
	}
	return queue->held;
}

/* Without memory for its copy, a sample has no stack, and is counted as cut. */
static void copy_borrowed_stacks(struct queue *queue)
{
	const struct op_cpu_buffer *buffer = &queue->buffer;

	for (size_t at = buffer->read + queue->own_bytes; queue->lending && at < buffer->write;) {
		const struct op_entry_header *header =
			(const struct op_entry_header *)(buffer->bytes + at);
		struct op_borrowed_stack *borrowed_stack = op_entry_borrowed_stack(header);

		if (borrowed_stack) {
			borrowed_stack->copy = malloc((size_t)borrowed_stack->size);
			borrowed_stack->stack =
				borrowed_stack->copy
					? memcpy(borrowed_stack->copy, borrowed_stack->stack,
			                         (size_t)borrowed_stack->size)
					: NULL;
		}
		at += op_entry_bytes(header->words);
	}
	queue->own_bytes = buffer->write - buffer->read;
	queue->lending = false;
}

void op_merge_queue_compact(struct op_merge_queue *merge_queue)
{
	for (uint32_t i = 0; i < merge_queue->cpus * 2; i++) {
		struct queue *queue = &merge_queue->queues[i];

		if (!queue->held)
			copy_borrowed_stacks(queue);
		queue->held = false;
		op_cpu_buffer_compact(&queue->buffer);
	}
}
