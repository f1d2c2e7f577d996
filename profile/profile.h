/* One counter's samples, summed by task and stack. It does not lock. */
#pragma once

#include "profile/stack_store.h"
#include "profile/timeline.h"

struct op_profile;

/* Takes a reference to the store, whose cap it shares. NULL when out of memory. */
struct op_profile *op_profile_new(struct op_stack_store *store);
/* Allocates a copy of about `entries` entries, before a lock is taken. NULL when out of memory. */
struct op_profile *op_profile_blank(size_t entries);
/* Copies the sums, for another thread to render. False when out of memory. */
bool op_profile_copy(struct op_profile *blank, const struct op_profile *profile);
/* Adds the timeline to a copy, under the same hold of the lock. False when out of memory. */
bool op_profile_copy_timeline(struct op_profile *copy, const struct op_profile *profile);
/* Takes NULL. */
void op_profile_free(struct op_profile *profile);

/*
 * Makes an empty profile keep a timeline. The timelines of the `sharers` profiles of a store take
 * at most an eighth of its cap, and only memory that stacks have left unused.
 */
void op_profile_keep_timeline(struct op_profile *profile, uint32_t sharers);
/* Shrinks the timeline as far as the store's growth requires. To be called after each batch. */
void op_profile_fit_timeline(struct op_profile *profile);

struct op_profile_entry {
	uint32_t task_info;
	uint32_t stack;
	uint64_t samples;
	uint64_t weight; /* the sum of their periods */
};

/* Prefetches what adding such an entry will read, so that several cache misses overlap. */
void op_profile_expect(const struct op_profile *profile, uint32_t task_info, uint32_t stack);
/* These never fail: what does not fit is charged to [over limit]. */
void op_profile_add(struct op_profile *profile, const struct op_profile_entry *more);
/* The same, for a profile that may keep a timeline. `time` is since the start of the run. */
void op_profile_add_at(struct op_profile *profile, const struct op_profile_entry *more,
                       uint32_t tid, uint64_t time);
/* The same, for samples whose weight is the nanoseconds up to `time`. */
void op_profile_add_span(struct op_profile *profile, const struct op_profile_entry *more,
                         uint32_t tid, uint64_t time);

/* What came with a sample: a count of its group, or one of its branches. */
struct op_profile_extra {
	bool is_branch;
	bool has_prediction;
	uint32_t counter;
	uint32_t stack; /* of a branch: its source, then its target */
};

/*
 * Adds one to the entry of the last sample. `weight` is the count, or 1 if the branch was
 * mispredicted. Extras are entries too, so that the timeline splits them by thread and time.
 */
void op_profile_add_extra(struct op_profile *profile, const struct op_profile_extra *extra,
                          uint64_t weight, uint32_t tid, uint64_t time);

/* In an extra, `task_info` is this bit and the index of its sample's entry. */
#define OP_ENTRY_IS_EXTRA (UINT32_C(1) << 31)

static inline bool op_entry_is_extra(const struct op_profile_entry *entry)
{
	return entry->task_info & OP_ENTRY_IS_EXTRA;
}

/* Decodes such an entry, and returns that of its samples; [over limit] if there was no room. */
const struct op_profile_entry *op_profile_extra_of(const struct op_profile *profile,
                                                   const struct op_profile_entry *entry,
                                                   struct op_profile_extra *extra);

/* Also called for a sample with a data address, which is the frame `data`. */
void op_profile_add_access(struct op_profile *profile, const struct op_frame *data,
                           const struct op_sample *sample);

/* Samples with a data address, summed by that address and by where the data came from. */
struct op_access {
	uint32_t frame;
	uint64_t data_src; /* only its operation and level */
	uint64_t samples;
	uint64_t weight;
	uint64_t timed;   /* samples that have a latency */
	uint64_t latency; /* their sum */
};

/* The offset of a data frame that stands for all of its image. */
#define OP_ANYWHERE UINT64_MAX

/* Whether a data frame had no room for its address. Anonymous memory needs none. */
static inline bool op_data_is_over_limit(const struct op_frame *frame)
{
	return frame->role == OP_FRAME_OVER_LIMIT ||
	       (frame->offset == OP_ANYWHERE && op_image_kind(frame->image) != OP_IMAGE_ANON);
}

struct op_sums {
	const struct op_stack_store *store;
	const struct op_profile_entry *entries; /* none is empty */
	size_t entry_count;
	const struct op_access *accesses;
	size_t access_count;
	const struct op_timeline *timeline; /* NULL if none was kept, or it did not fit */
};

/* Valid until the profile changes. Takes NULL, which has no entries. */
struct op_sums op_profile_sums(const struct op_profile *profile);
/* Returns the entry that a record of the profile's timeline is part of. */
const struct op_profile_entry *op_profile_entry_of(const struct op_profile *profile,
                                                   const struct op_timeline_record *record);
