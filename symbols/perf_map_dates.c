/*
 * Gives a perf map's frames their generations, and later their names. Where the file is known to
 * have been read up to a sample's time, the generation is the entry that covered the address then,
 * so that equal stacks stay equal. Otherwise it is a slice of time, and the entry is looked up when
 * the name is wanted.
 */
#include "symbols/perf_map_internal.h"

/* Besides 0, which stands for the newest entry, and entries' ids. */
#define GENERATION_TIMED (UINT32_C(1) << 31)       /* the low bits are the slice's start */
#define GENERATION_UNLISTED (GENERATION_TIMED - 1) /* no entry covered it yet */
#define GENERATION_UNCLEAR (GENERATION_TIMED - 2)

enum {
	/* A slice lasts 4 ms, or a 64th to a 128th of the map's age if that is more, up to 69 s. */
	UNIT_SHIFT = 22,
	SLICE_BITS = 7,
	MAX_SLICE_SHIFT = 14,
	QUICK_OVERLAPS = 256, /* what the run's thread looks through for one frame */
};

static uint64_t address_of(const struct op_frame *frame)
{
	return frame->offset - (frame->role == OP_FRAME_RETURN);
}

static unsigned slice_shift(uint64_t units)
{
	unsigned shift = 0;

	while (units >> shift >> SLICE_BITS && shift < MAX_SLICE_SHIFT)
		shift++;
	return shift;
}

static uint32_t timed_generation(const struct op_perf_map *perf_map, uint64_t time)
{
	const uint64_t units = (time - MIN(time, perf_map->time)) >> UNIT_SHIFT;
	const unsigned shift = slice_shift(units);

	return units < GENERATION_TIMED ? GENERATION_TIMED | (uint32_t)(units >> shift << shift)
	                                : 0;
}

static struct op_moment moment_of(const struct op_perf_map *perf_map, uint32_t generation)
{
	const uint64_t units = generation & ~GENERATION_TIMED;
	const uint64_t from = perf_map->time + (units << UNIT_SHIFT);

	return (struct op_moment){ from, from + (UINT64_C(1) << slice_shift(units) << UNIT_SHIFT) };
}

static uint32_t generation_at(struct op_perf_map *perf_map, uint64_t address, uint64_t time)
{
	const struct op_perf_map_match match = op_perf_map_table_at(
		&perf_map->map, address, (struct op_moment){ time, time }, QUICK_OVERLAPS);
	const uint64_t id = match.entry ? op_perf_map_entry_id(&perf_map->map, match.entry) : 0;

	if (match.gave_up || id >= GENERATION_UNCLEAR)
		return timed_generation(perf_map, time);
	if (match.unclear && !match.later)
		return GENERATION_UNCLEAR;
	if (id && !match.later)
		return (uint32_t)id;
	return perf_map->map.edition ? timed_generation(perf_map, time) : GENERATION_UNLISTED;
}

void op_perf_map_date(struct op_image *image, uint64_t time, struct op_frame *frames, size_t count)
{
	struct op_perf_map *perf_map = op_perf_map_of(image);
	const bool exact = perf_map->exists && !perf_map->lags && perf_map->read_to >= time &&
	                   pthread_mutex_trylock(&perf_map->lock) == 0;
	const uint32_t otherwise = perf_map->exists || !perf_map->read_to
	                                   ? timed_generation(perf_map, time)
	                                   : GENERATION_UNLISTED;

	for (struct op_frame *frame = frames; frame < frames + count; frame++)
		if (frame->image == image)
			frame->generation = exact ? generation_at(perf_map, address_of(frame), time)
			                          : otherwise;
	if (exact)
		pthread_mutex_unlock(&perf_map->lock);
}

/* An entry that was made after the moment counts only if `later`. Needs the map's lock. */
static int name_from(struct op_perf_map *from, struct op_moment moment, bool later,
                     const struct op_symbolize_batch *batch, size_t i)
{
	const struct op_perf_map_match match = op_perf_map_table_at(
		&from->map, address_of(&batch->frames[i]), moment, OP_PERF_MAP_OVERLAPS_MAX);

	if (match.later && !later)
		return 0;
	if (match.unclear)
		batch->names[i] = op_name_unknown(OP_CAUSE_CODE_REPLACED);
	if (!match.entry)
		return 0;
	const char *name =
		op_arena_string(batch->strings, from->map.names.data + match.entry->name);

	if (name)
		batch->names[i] = op_name_of(name);
	return name ? 0 : -ENOMEM;
}

static bool is_open(const struct op_symbolize_batch *batch, size_t i)
{
	const uint32_t generation = batch->frames[i].generation;

	return batch->names[i].quality != OP_NAME_SYMBOL &&
	       batch->names[i].cause != OP_CAUSE_CODE_REPLACED &&
	       (!generation || generation >= GENERATION_UNLISTED);
}

/* A child runs code that only its ancestors' files list, as they stood at the fork. */
static int name_from_each(struct op_perf_map *perf_map, bool later,
                          const struct op_symbolize_batch *batch)
{
	struct op_moment forked = { 0 };
	int result = 0;

	for (struct op_perf_map *from = perf_map; from && result == 0; from = from->parent) {
		LOCKED(&from->lock);

		for (size_t i = 0; i < batch->count && result == 0; i++) {
			const uint32_t generation = batch->frames[i].generation;
			struct op_moment moment = forked;

			if (!generation)
				moment = (struct op_moment){ UINT64_MAX, UINT64_MAX };
			else if (from == perf_map && generation & GENERATION_TIMED)
				moment = moment_of(perf_map, generation);
			if (is_open(batch, i))
				result = name_from(from, moment, later, batch, i);
		}
		forked = from->born;
	}
	return result;
}

static int name_entries(struct op_perf_map *perf_map, const struct op_symbolize_batch *batch)
{
	LOCKED(&perf_map->lock);

	for (size_t i = 0; i < batch->count; i++) {
		const uint32_t generation = batch->frames[i].generation;
		const char *name = generation && generation < GENERATION_UNCLEAR
		                           ? op_perf_map_table_name(&perf_map->map, generation)
		                           : NULL;

		if (name && !(name = op_arena_string(batch->strings, name)))
			return -ENOMEM;
		batch->names[i] = name ? op_name_of(name)
		                       : op_name_unknown(generation == GENERATION_UNCLEAR
		                                                 ? OP_CAUSE_CODE_REPLACED
		                                                 : perf_map->cause);
	}
	return 0;
}

/* A writer may buffer its entries, or dump them all at once, so a late one is better than none. */
int op_perf_map_name(struct op_perf_map *perf_map, const struct op_symbolize_batch *batch)
{
	return name_entries(perf_map, batch) ?: name_from_each(perf_map, false, batch)
	               ?: name_from_each(perf_map, true, batch);
}
