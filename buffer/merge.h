/*
 * Where a source puts what it reads, and where it comes out in time order. Each CPU has one queue
 * of samples and one of changes. All of it belongs to the run's thread.
 */
#pragma once

#include "base/sample.h"

struct op_staging;

/* Each queue grows as it fills, up to `queue_bytes`. NULL when out of memory. */
struct op_staging *op_staging_new(uint32_t cpus, size_t queue_bytes);
void op_staging_free(struct op_staging *staging);

/*
 * These copy their argument, whose CPU must be below `cpus`. Each queue takes rising times; an
 * earlier one is moved up to the time before it. False means no room: offer it again after the
 * next merge.
 */
bool op_staging_add_sample(struct op_staging *staging, const struct op_sample *sample);
bool op_staging_add_change(struct op_staging *staging, const struct op_change *change);
/*
 * As op_staging_add_sample, but the stack's bytes must stay where they are until op_staging_tidy,
 * which copies those that have not been merged by then. An unwinder reads few of them.
 */
bool op_staging_lend_sample(struct op_staging *staging, const struct op_sample *sample);
/* `count` samples were lost on `cpu` before `time`. */
bool op_staging_add_loss(struct op_staging *staging, uint32_t cpu, uint64_t time, uint64_t count);

/* Whether some queue is over half full, so that its oldest entries should wait no longer. */
bool op_staging_is_crowded(const struct op_staging *staging);

/* The time of the oldest item; UINT64_MAX if there is none. */
uint64_t op_staging_oldest(const struct op_staging *staging);
/* The time of the last item to have come out. */
uint64_t op_staging_merged(const struct op_staging *staging);
/* Items up to this time, which is before the oldest, have been taken without being staged. */
void op_staging_skip_to(struct op_staging *staging, uint64_t time);

enum op_item_kind {
	OP_ITEM_SAMPLE,
	OP_ITEM_CHANGE,
	OP_ITEM_LOSS,
};

struct op_item {
	enum op_item_kind kind;
	union {
		struct op_sample sample;
		struct op_change change;
		struct op_loss {
			uint64_t count;
			uint32_t cpu;
		} loss;
	};
};

/*
 * The oldest item, if it is no later than `horizon`; at equal times changes come first. It stays
 * the oldest until op_staging_pop, and its pointers hold until the next add or pop.
 */
bool op_staging_peek(struct op_staging *staging, uint64_t horizon, struct op_item *item);
void op_staging_pop(struct op_staging *staging);
/* Called after a merge, to keep the memory in use small. */
void op_staging_tidy(struct op_staging *staging);
