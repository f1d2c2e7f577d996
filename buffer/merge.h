/*
 * Where a source puts what it reads, and where it comes out in time order. Each CPU has one queue
 * of samples and one of changes. All of it belongs to the run's thread.
 */
#pragma once

#include "base/sample.h"

struct op_merge_queue;

/* Each queue grows as it fills, up to `queue_bytes`. NULL when out of memory. */
struct op_merge_queue *op_merge_queue_new(uint32_t cpus, size_t queue_bytes);
void op_merge_queue_free(struct op_merge_queue *merge_queue);

/*
 * These copy their argument, whose CPU must be below `cpus`. Each queue takes rising times; an
 * earlier one is moved up to the time before it. False means no room: offer it again after the
 * next merge.
 */
bool op_merge_queue_add_sample(struct op_merge_queue *merge_queue, const struct op_sample *sample);
bool op_merge_queue_add_sideband(struct op_merge_queue *merge_queue,
                                 const struct op_sideband *sideband);
/* The same, for a record of scheduling that has not come through the ring of samples. */
bool op_merge_queue_add_change(struct op_merge_queue *merge_queue,
                               const struct op_sideband *sideband);
/*
 * As op_merge_queue_add_sample, but the stack's bytes must stay where they are until
 * op_merge_queue_compact, which copies those that have not been merged by then. An unwinder reads
 * few of them.
 */
bool op_merge_queue_add_borrowed(struct op_merge_queue *merge_queue,
                                 const struct op_sample *sample);
/* `count` samples were lost on `cpu` before `time`. */
bool op_merge_queue_add_loss(struct op_merge_queue *merge_queue, uint32_t cpu, uint64_t time,
                             uint64_t count);

/* Whether some queue is over half full, so that its oldest entries should wait no longer. */
bool op_merge_queue_is_over_half_full(const struct op_merge_queue *merge_queue);
/* Whether some queue is on its way there. */
bool op_merge_queue_has_backlog(const struct op_merge_queue *merge_queue);

/* The time of the oldest item; UINT64_MAX if there is none. */
uint64_t op_merge_queue_oldest(const struct op_merge_queue *merge_queue);
/* The time of the last item to have come out. */
uint64_t op_merge_queue_merged(const struct op_merge_queue *merge_queue);
/* Items up to this time, which is before the oldest, have been taken without being staged. */
void op_merge_queue_skip_to(struct op_merge_queue *merge_queue, uint64_t time);

enum op_item_kind {
	OP_ITEM_SAMPLE,
	OP_ITEM_SIDEBAND,
	OP_ITEM_LOSS,
};

struct op_item {
	enum op_item_kind kind;
	union {
		struct op_sample sample;
		struct op_sideband sideband;
		struct op_loss {
			uint64_t count;
			uint32_t cpu;
		} loss;
	};
};

/*
 * The oldest item, if it is no later than `horizon`; at equal times changes come first. It stays
 * the oldest until op_merge_queue_pop, and its pointers hold until the next add or pop.
 */
bool op_merge_queue_peek(struct op_merge_queue *merge_queue, uint64_t horizon,
                         struct op_item *item);
void op_merge_queue_pop(struct op_merge_queue *merge_queue);
/* Shows each queued sample that is later than `from`, CPU by CPU. */
void op_merge_queue_visit(const struct op_merge_queue *merge_queue, uint64_t from,
                          void (*visit)(void *context, const struct op_sample *sample),
                          void *context);
/*
 * Offers `hold` each stack that a CPU's queue has borrowed. If it holds them all in place, the next
 * op_merge_queue_compact leaves them borrowed, and this returns true.
 */
bool op_merge_queue_keep_borrowed(struct op_merge_queue *merge_queue, uint32_t cpu,
                                  bool (*hold)(void *context, const uint8_t *stack), void *context);
/* Called after a merge, to keep the memory in use small. */
void op_merge_queue_compact(struct op_merge_queue *merge_queue);
