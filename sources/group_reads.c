#include "sources/group_reads.h"

#include <errno.h>
#include <signal.h>

#include "base/vector.h"

enum {
	STATES_MAX = 1 << 19,
	SWEEP_STEP = 4096,
};

struct op_group_state *op_group_reads_state(struct op_group_reads *reads, uint64_t key,
                                            uint32_t tid)
{
	struct op_group_state *state = op_map_get(&reads->states, key);

	if (!state && reads->states.count < STATES_MAX && (state = calloc(1, sizeof(*state))) &&
	    !op_map_put(&reads->states, key, state))
		free(TAKE(state));
	if (state) {
		state->key = key;
		state->tid = tid;
	}
	return state;
}

/*
 * A thread's last samples may still be in a ring when it has gone, so it stays for one more sweep.
 */
void op_group_reads_sweep(struct op_group_reads *reads)
{
	OP_VECTOR(uint64_t) keys = { 0 };
	struct op_group_state *state;

	if (reads->states.count < reads->sweep_at + SWEEP_STEP)
		return;
	for (size_t at = 0; (state = op_map_next(&reads->states, &at));) {
		const bool had_gone = state->has_gone;

		state->has_gone =
			state->tid && (state->tid > INT32_MAX ||
		                       (kill((pid_t)state->tid, 0) < 0 && errno == ESRCH));
		if (had_gone && state->has_gone && !OP_VECTOR_PUSH(&keys, state->key))
			break;
	}
	for (size_t i = 0; i < keys.count; i++)
		free(op_map_remove(&reads->states, keys.items[i]));
	free(keys.items);
	reads->sweep_at = reads->states.count + reads->states.count / 4;
}

void op_group_reads_free(struct op_group_reads *reads)
{
	struct op_group_state *state;

	for (size_t at = 0; (state = op_map_next(&reads->states, &at));)
		free(state);
	op_map_free(&reads->states);
}

void op_group_advance(struct op_group_state *state, const uint64_t totals[OP_NUMBERED_COUNTERS],
                      struct op_group_state *owner)
{
	bool is_new = false;

	/* Totals that fall are those of another instance, under an id that was used again. */
	for (size_t i = 0; i < OP_NUMBERED_COUNTERS; i++)
		is_new |= totals[i] < state->totals[i];
	for (size_t i = 0; i < OP_NUMBERED_COUNTERS; i++) {
		if (owner && !state->lost_track)
			owner->pending[i] += totals[i] - (is_new ? 0 : state->totals[i]);
		state->totals[i] = totals[i];
	}
	state->lost_track = false;
}

void op_group_attach(const struct op_group_state *owner, uint32_t counters,
                     struct op_record *record)
{
	struct op_sample *sample = &record->sample;

	if (!sample->sections)
		sample->sections = op_sections_start(&record->section_buffer);
	struct op_group_count *count =
		op_sections_add(sample->sections, OP_SECTION_COUNTS,
	                        (size_t)__builtin_popcount(counters) * sizeof(*count));

	for (uint32_t i = 0; count && i < OP_NUMBERED_COUNTERS; i++)
		if (counters >> i & 1)
			*count++ = (struct op_group_count){ i, owner->pending[i] };
}

struct op_group_walk op_group_walk_start(const struct perf_event_attr *attr,
                                         const struct op_record *record)
{
	struct op_group_walk walk = { .format = attr->read_format };

	if (!(attr->sample_type & PERF_SAMPLE_READ) || !(walk.format & PERF_FORMAT_GROUP))
		return walk;
	walk.in = record->read;
	op_cursor_u64(&walk.in);
	if (walk.format & PERF_FORMAT_TOTAL_TIME_ENABLED)
		op_cursor_u64(&walk.in);
	if (walk.format & PERF_FORMAT_TOTAL_TIME_RUNNING)
		op_cursor_u64(&walk.in);
	return walk;
}

bool op_group_walk_next(struct op_group_walk *walk)
{
	walk->value = op_cursor_u64(&walk->in);
	walk->id = walk->format & PERF_FORMAT_ID ? op_cursor_u64(&walk->in) : 0;
	if (walk->format & PERF_FORMAT_LOST)
		op_cursor_u64(&walk->in);
	return !walk->in.failed;
}
