#include "profile/timeline.h"

#include <string.h>

#include "base/table.h"

enum {
	MIN_CAPACITY = 64,
	/* The table that merges records has this many slots for each. */
	SLOTS_PER_RECORD = 2,
	BYTES_PER_RECORD = sizeof(struct op_timeline_record) + SLOTS_PER_RECORD * sizeof(uint32_t),
	/* However large profile_memory is, so that a merge never stalls the run for long. */
	MAX_CAPACITY = 1 << 20,
};

/* Capacities are powers of two. Returns 0 if not even the smallest fits. */
static uint32_t capacity_within(size_t bytes)
{
	const size_t records = MIN(bytes / BYTES_PER_RECORD, MAX_CAPACITY);

	return records < MIN_CAPACITY ? 0 : 1U << (31 - __builtin_clz((uint32_t)records));
}

void op_timeline_start(struct op_timeline *timeline, size_t max_bytes)
{
	const uint32_t max_capacity = capacity_within(max_bytes);

	*timeline = (struct op_timeline){
		.max_capacity = max_capacity,
		.slice_ns = max_capacity ? OP_MIN_SLICE_NS : 0,
		.earliest = UINT64_MAX,
	};
}

void op_timeline_drop(struct op_timeline *timeline)
{
	free(timeline->records);
	*timeline = (struct op_timeline){ 0 };
}

bool op_timeline_copy(struct op_timeline *copy, const struct op_timeline *timeline)
{
	const size_t size = timeline->count * sizeof(*timeline->records);

	if (size) {
		copy->records = malloc(size);
		if (!copy->records)
			return false;
		memcpy(copy->records, timeline->records, size);
	}
	copy->count = timeline->count;
	copy->slice_ns = timeline->slice_ns;
	return true;
}

/* Adds `more` to a record if they have the same key and the count does not overflow. */
static inline bool join(struct op_timeline_record *record, const struct op_timeline_record *more)
{
	if (record->entry != more->entry || record->tid != more->tid ||
	    record->slice != more->slice || record->samples > UINT32_MAX - more->samples)
		return false;
	record->samples += more->samples;
	record->weight += more->weight;
	return true;
}

/* Doubles the slices `doublings` times, and joins the records that then have the same key. */
static bool widen(struct op_timeline *timeline, unsigned doublings)
{
	const uint32_t slot_count = MAX(timeline->capacity, MIN_CAPACITY) * SLOTS_PER_RECORD;
	AUTO_FREE uint32_t *slots = calloc(slot_count, sizeof(*slots)); /* index + 1, or 0 */
	uint32_t kept = 0;

	if (!slots)
		return false;
	for (uint32_t i = 0; i < timeline->count; i++) {
		struct op_timeline_record record = timeline->records[i];

		record.slice = (uint32_t)((uint64_t)record.slice >> doublings);
		uint64_t at = op_hash_mix((uint64_t)record.entry << 32 | record.tid, record.slice);
		uint32_t *slot;

		do
			slot = &slots[at++ & (slot_count - 1)];
		while (*slot && !join(&timeline->records[*slot - 1], &record));
		if (!*slot) {
			timeline->records[kept++] = record;
			*slot = kept;
		}
	}
	timeline->count = kept;
	timeline->slice_ns <<= doublings;
	timeline->slice_start = timeline->slice_end = 0;
	return true;
}

/* Widens the slices until at most `max` records are left. False if no width is enough. */
static bool shrink_to(struct op_timeline *timeline, uint32_t max)
{
	/* Each pass reads the whole log, so one that falls short makes the next go further. */
	for (unsigned doublings = 1; timeline->count > max; doublings++) {
		const bool last_pass = timeline->latest < timeline->slice_ns;

		if (timeline->slice_ns > UINT64_MAX >> (doublings + 1) ||
		    !widen(timeline, last_pass ? 0 : doublings) ||
		    (last_pass && timeline->count > max))
			return false;
	}
	return true;
}

static bool resize(struct op_timeline *timeline, uint32_t capacity)
{
	struct op_timeline_record *records =
		reallocarray(timeline->records, capacity, sizeof(*records));

	if (!records)
		return false;
	timeline->records = records;
	timeline->capacity = capacity;
	return true;
}

void op_timeline_limit(struct op_timeline *timeline, size_t max_bytes)
{
	const uint32_t max = capacity_within(max_bytes);

	if (max >= timeline->max_capacity)
		return;
	timeline->max_capacity = max;
	if (!max ||
	    (timeline->capacity > max && !(shrink_to(timeline, max) && resize(timeline, max))))
		op_timeline_drop(timeline);
}

/* A full log is shrunk by a quarter or more, which keeps the cost for each sample constant. */
static NOINLINE bool make_room(struct op_timeline *timeline)
{
	if (timeline->capacity < timeline->max_capacity)
		return resize(timeline, MAX(timeline->capacity * 2, MIN_CAPACITY));
	return shrink_to(timeline, timeline->capacity / 4 * 3);
}

static NOINLINE bool enter_slice(struct op_timeline *timeline, uint64_t time)
{
	unsigned doublings = 0;

	timeline->earliest = MIN(timeline->earliest, time);
	timeline->latest = MAX(timeline->latest, time);
	const uint64_t first = timeline->earliest / timeline->slice_ns;
	const uint64_t last = timeline->latest / timeline->slice_ns;

	while ((last >> doublings) - (first >> doublings) >= OP_MAX_SLICES ||
	       last >> doublings > UINT32_MAX)
		doublings++;
	if (doublings && !widen(timeline, doublings))
		return false;
	timeline->slice = (uint32_t)(time / timeline->slice_ns);
	timeline->slice_start = timeline->slice * timeline->slice_ns;
	timeline->slice_end = timeline->slice_start + timeline->slice_ns;
	return true;
}

void op_timeline_add(struct op_timeline *timeline, uint32_t entry, uint32_t tid, uint64_t time,
                     uint64_t samples, uint64_t weight)
{
	if (!timeline->slice_ns)
		return;
	if (samples > UINT32_MAX ||
	    (timeline->count == timeline->capacity && !make_room(timeline)) ||
	    ((time < timeline->slice_start || time >= timeline->slice_end) &&
	     !enter_slice(timeline, time))) {
		op_timeline_drop(timeline);
		return;
	}
	const struct op_timeline_record record = { entry, tid, timeline->slice, (uint32_t)samples,
		                                   weight };
	uint32_t *recent = &timeline->recent[(entry + tid * 61) % OP_TIMELINE_RECENT];

	if (*recent < timeline->count && join(&timeline->records[*recent], &record))
		return;
	*recent = timeline->count;
	timeline->records[timeline->count++] = record;
}

void op_timeline_add_span(struct op_timeline *timeline, uint32_t entry, uint32_t tid, uint64_t time,
                          uint64_t samples, uint64_t weight)
{
	/* From the end backwards, where the slices first widen to reach it. */
	do {
		const uint64_t last = time - (time > 0);

		if (timeline->slice_ns && !enter_slice(timeline, last))
			op_timeline_drop(timeline);
		const uint64_t in_slice = time - timeline->slice_start;
		const uint64_t part = timeline->slice_start ? MIN(weight, in_slice) : weight;

		op_timeline_add(timeline, entry, tid, last, samples, part);
		samples = 0;
		weight -= part;
		time -= MIN(time, part);
	} while (weight);
}
