#include "profile/profile.h"

#include <string.h>

#include "base/table.h"
#include "base/vector.h"

enum {
	/* The cap allows one exact data address for so many bytes; the rest are summed by image. */
	CAP_BYTES_PER_ADDRESS = 1024
};

/* Item 0 of each array is [over limit], and is in neither table. A copy has empty tables. */
struct op_profile {
	struct op_stack_store *store;
	OP_VECTOR(struct op_profile_entry) entries;
	OP_VECTOR(struct op_access) accesses;
	struct op_table entry_table;
	struct op_table access_table;
	uint32_t last_entry;
	uint32_t timeline_sharers;
	struct op_timeline timeline;
};

struct op_profile *op_profile_blank(size_t entries)
{
	struct op_profile *profile = calloc(1, sizeof(*profile));

	if (!profile || !OP_VECTOR_RESERVE(&profile->entries, entries + 1) ||
	    !profile->entries.items) {
		op_profile_free(profile);
		return NULL;
	}
	/* The page faults are most of what a copy costs. */
	explicit_bzero(profile->entries.items, entries * sizeof(struct op_profile_entry));
	return profile;
}

static bool fill(struct op_profile *blank, struct op_stack_store *store,
                 const struct op_profile_entry *entries, size_t entry_count,
                 const struct op_access *accesses, size_t access_count)
{
	if (!OP_VECTOR_RESERVE(&blank->entries, entry_count) ||
	    !OP_VECTOR_RESERVE(&blank->accesses, access_count) || !entry_count || !access_count)
		return false;
	blank->store = op_stack_store_of(op_ref_get(op_stack_store_ref(store)));
	memcpy(blank->entries.items, entries, entry_count * sizeof(*entries));
	memcpy(blank->accesses.items, accesses, access_count * sizeof(*accesses));
	blank->entries.count = entry_count;
	blank->accesses.count = access_count;
	return true;
}

struct op_profile *op_profile_new(struct op_stack_store *store)
{
	struct op_profile *profile = op_profile_blank(0);

	if (profile &&
	    !fill(profile, store, &(struct op_profile_entry){ OP_OVER_LIMIT, OP_OVER_LIMIT }, 1,
	          &(struct op_access){ OP_OVER_LIMIT }, 1))
		op_profile_free(TAKE(profile));
	return profile;
}

bool op_profile_copy(struct op_profile *blank, const struct op_profile *profile)
{
	return fill(blank, profile->store, profile->entries.items, profile->entries.count,
	            profile->accesses.items, profile->accesses.count);
}

bool op_profile_copy_timeline(struct op_profile *copy, const struct op_profile *profile)
{
	return op_timeline_copy(&copy->timeline, &profile->timeline);
}

/*
 * A timeline is not charged to the store, so it can never cost a stack its room. It has gone by two
 * thirds of the cap, before stacks begin to lose their callers at three quarters.
 */
static size_t timeline_bytes(const struct op_profile *profile)
{
	const size_t cap = op_stack_store_max_bytes(profile->store);
	const size_t end = cap / 3 * 2;
	const size_t unused = end - MIN(end, op_stack_store_bytes(profile->store));

	return MIN(unused, cap / 8) / profile->timeline_sharers;
}

void op_profile_keep_timeline(struct op_profile *profile, uint32_t sharers)
{
	profile->timeline_sharers = sharers;
	op_timeline_start(&profile->timeline, timeline_bytes(profile));
}

void op_profile_fit_timeline(struct op_profile *profile)
{
	if (profile->timeline.slice_ns)
		op_timeline_limit(&profile->timeline, timeline_bytes(profile));
}

void op_profile_free(struct op_profile *profile)
{
	if (!profile)
		return;
	if (profile->store)
		op_ref_put(op_stack_store_ref(profile->store));
	free(profile->entries.items);
	free(profile->accesses.items);
	op_table_free(&profile->entry_table);
	op_table_free(&profile->access_table);
	op_timeline_drop(&profile->timeline);
	free(profile);
}

enum entry_cost {
	CHARGED,
	ONLY_IF_KNOWN,
	FREE, /* for the few entries that take what has no room */
};

/* Returns an entry's index, or 0 if it is new and there is no room. */
static inline uint32_t find_entry(struct op_profile *profile, uint32_t task_info, uint32_t stack,
                                  enum entry_cost cost)
{
	const uint64_t hash = op_hash_mix(task_info, stack);
	struct op_probe probe = op_table_probe(&profile->entry_table, hash);
	uint32_t id;

	while ((id = op_table_next(&profile->entry_table, &probe)))
		if (profile->entries.items[id].stack == stack &&
		    profile->entries.items[id].task_info == task_info)
			return id;
	id = (uint32_t)profile->entries.count;
	if (cost == ONLY_IF_KNOWN ||
	    (cost == CHARGED &&
	     !op_stack_store_charge(profile->store,
	                            sizeof(struct op_profile_entry) + OP_TABLE_ENTRY_BYTES)) ||
	    !OP_VECTOR_RESERVE(&profile->entries, (size_t)id + 1) ||
	    !op_table_add(&profile->entry_table, hash, id))
		return 0;
	profile->entries.items[profile->entries.count++] =
		(struct op_profile_entry){ task_info, stack };
	return id;
}

void op_profile_expect(const struct op_profile *profile, uint32_t task_info, uint32_t stack)
{
	op_table_prefetch(&profile->entry_table, op_hash_mix(task_info, stack));
}

void op_profile_add(struct op_profile *profile, const struct op_profile_entry *more)
{
	struct op_profile_entry *entry = &profile->entries.items[profile->last_entry];

	if (entry->stack != more->stack || entry->task_info != more->task_info ||
	    !profile->last_entry) {
		profile->last_entry = find_entry(profile, more->task_info, more->stack, CHARGED);
		entry = &profile->entries.items[profile->last_entry];
	}
	entry->samples += more->samples;
	entry->weight += more->weight;
}

void op_profile_add_at(struct op_profile *profile, const struct op_profile_entry *more,
                       uint32_t tid, uint64_t time)
{
	op_profile_add(profile, more);
	op_timeline_add(&profile->timeline, profile->last_entry, tid, time, more->samples,
	                more->weight);
}

void op_profile_add_span(struct op_profile *profile, const struct op_profile_entry *more,
                         uint32_t tid, uint64_t time)
{
	op_profile_add(profile, more);
	op_timeline_add_span(&profile->timeline, profile->last_entry, tid, time, more->samples,
	                     more->weight);
}

/* An extra's `stack` is a counter, or above those a branch's stack and one more bit. */
static uint32_t encode_extra(const struct op_profile_extra *extra, uint32_t stack)
{
	return extra->is_branch ? OP_COUNTERS + 2 * stack + extra->has_prediction : extra->counter;
}

void op_profile_add_extra(struct op_profile *profile, const struct op_profile_extra *extra,
                          uint64_t weight, uint32_t tid, uint64_t time)
{
	const uint32_t code = encode_extra(extra, extra->stack);
	/* A sample has dozens of branches, which must leave room for stacks and the timeline. */
	const bool is_nearly_full =
		extra->is_branch &&
		op_stack_store_bytes(profile->store) > op_stack_store_max_bytes(profile->store) / 3;
	uint32_t id = find_entry(profile, OP_ENTRY_IS_EXTRA | profile->last_entry, code,
	                         is_nearly_full ? ONLY_IF_KNOWN : CHARGED);

	if (!id)
		id = find_entry(profile, OP_ENTRY_IS_EXTRA, code, CHARGED);
	if (!id)
		id = find_entry(profile, OP_ENTRY_IS_EXTRA, encode_extra(extra, OP_OVER_LIMIT),
		                FREE);
	if (!id)
		return;
	profile->entries.items[id].samples++;
	profile->entries.items[id].weight += weight;
	op_timeline_add(&profile->timeline, id, tid, time, 1, weight);
}

const struct op_profile_entry *op_profile_extra_of(const struct op_profile *profile,
                                                   const struct op_profile_entry *entry,
                                                   struct op_profile_extra *extra)
{
	const uint32_t branch = entry->stack - OP_COUNTERS;

	*extra = entry->stack < OP_COUNTERS
	                 ? (struct op_profile_extra){ .counter = entry->stack }
	                 : (struct op_profile_extra){ true, branch % 2, .stack = branch / 2 };
	return &profile->entries.items[entry->task_info & ~OP_ENTRY_IS_EXTRA];
}

static uint32_t find_access(struct op_profile *profile, const struct op_frame *data,
                            uint64_t data_src, bool may_add)
{
	const uint64_t hash =
		op_hash_mix(op_hash_mix((uintptr_t)data->image, data->offset), data_src);
	struct op_probe probe = op_table_probe(&profile->access_table, hash);
	uint32_t id;

	while ((id = op_table_next(&profile->access_table, &probe))) {
		const struct op_access *access = &profile->accesses.items[id];
		const struct op_frame *known = op_stack_store_frame(profile->store, access->frame);

		if (access->data_src == data_src && known->image == data->image &&
		    known->offset == data->offset)
			return id;
	}
	const uint32_t frame =
		may_add ? op_stack_store_add_frame(profile->store, data) : OP_OVER_LIMIT;

	id = (uint32_t)profile->accesses.count;
	if (frame == OP_OVER_LIMIT ||
	    !op_stack_store_charge(profile->store,
	                           sizeof(struct op_access) + OP_TABLE_ENTRY_BYTES) ||
	    !OP_VECTOR_RESERVE(&profile->accesses, (size_t)id + 1) ||
	    !op_table_add(&profile->access_table, hash, id))
		return 0;
	profile->accesses.items[profile->accesses.count++] = (struct op_access){ frame, data_src };
	return id;
}

void op_profile_add_access(struct op_profile *profile, const struct op_frame *data,
                           const struct op_sample *sample)
{
	const struct op_memory_access sampled = op_memory_access_of(sample->sections);
	const uint64_t data_src = op_data_src_level(sampled.data_src);
	const size_t max_exact = op_stack_store_max_bytes(profile->store) / CAP_BYTES_PER_ADDRESS;
	uint32_t id = 0;

	/* Anonymous memory has no variables to tell apart. */
	if (data->image && op_image_kind(data->image) != OP_IMAGE_ANON)
		id = find_access(profile, data, data_src, profile->accesses.count < max_exact);
	if (!id) {
		const struct op_frame whole = { data->image, data->image ? OP_ANYWHERE : 0,
			                        data->role };

		id = find_access(profile, &whole, data_src, true);
	}
	struct op_access *access = &profile->accesses.items[id];

	access->samples++;
	access->weight += sample->period;
	if (sampled.weight) {
		access->timed++;
		access->latency += sampled.weight;
	}
}

struct op_sums op_profile_sums(const struct op_profile *profile)
{
	if (!profile)
		return (struct op_sums){ 0 };
	const size_t first_entry = !profile->entries.items[0].samples;
	const size_t first_access = !profile->accesses.items[0].samples;

	return (struct op_sums){
		.store = profile->store,
		.entries = profile->entries.items + first_entry,
		.entry_count = profile->entries.count - first_entry,
		.accesses = profile->accesses.items + first_access,
		.access_count = profile->accesses.count - first_access,
		.timeline = profile->timeline.slice_ns ? &profile->timeline : NULL,
	};
}

const struct op_profile_entry *op_profile_entry_of(const struct op_profile *profile,
                                                   const struct op_timeline_record *record)
{
	return &profile->entries.items[record->entry];
}
