#include "profiler/run/results.h"

#include <string.h>

bool op_results_open(struct op_results *results, uint32_t cpus)
{
	pthread_mutex_init(&results->lock, NULL);
	results->cpus = calloc(cpus, sizeof(*results->cpus));
	return results->cpus;
}

static void put_store(struct op_stack_store *store)
{
	if (store)
		op_ref_put(op_stack_store_ref(store));
}

void op_interval_close(struct op_interval *interval)
{
	for (size_t counter = 0; counter < OP_COUNTERS; counter++)
		op_profile_free(TAKE(interval->profiles[counter]));
}

void op_results_close(struct op_results *results)
{
	op_event_buffer_free(&results->buffer);
	op_interval_close(&results->current);
	op_interval_close(&results->previous);
	put_store(results->store);
	free(results->cpus);
	pthread_mutex_destroy(&results->lock);
}

/* Scaled counts are estimates, and may fall. */
static void subtract(uint64_t *from, uint64_t amount)
{
	*from -= MIN(*from, amount);
}

static void subtract_stats(struct op_run_stats *stats, const struct op_run_stats *before)
{
	stats->offset_ns = before->duration_ns;
	stats->start_ns += before->duration_ns;
	if (stats->start_epoch_ns)
		stats->start_epoch_ns += before->duration_ns;
	subtract(&stats->duration_ns, before->duration_ns);
	subtract(&stats->delivered, before->delivered);
	subtract(&stats->lost_ring, before->lost_ring);
	subtract(&stats->lost_in_bpf, before->lost_in_bpf);
	subtract(&stats->lost_buffer, before->lost_buffer);
	subtract(&stats->received, before->received);
	subtract(&stats->lost_sideband, before->lost_sideband);
	for (size_t i = 0; i < OP_COUNTERS; i++) {
		struct op_counter_stats *counter = &stats->counters[i];
		const struct op_counter_stats *was = &before->counters[i];

		subtract(&counter->value, was->value);
		subtract(&counter->cpu_ns, was->cpu_ns);
		subtract(&counter->stolen_ns, was->stolen_ns);
		subtract(&counter->enabled_ns, was->enabled_ns);
		subtract(&counter->running_ns, was->running_ns);
		subtract(&counter->unsampled_ns, was->unsampled_ns);
		subtract(&counter->throttled, was->throttled);
		subtract(&counter->throttled_ns, was->throttled_ns);
		subtract(&counter->samples, was->samples);
		subtract(&counter->weight, was->weight);
		subtract(&counter->cut, was->cut);
		subtract(&counter->weight_due, was->weight_due);
	}
}

void op_results_stats(const struct op_results *results, enum op_view view,
                      struct op_run_stats *stats)
{
	if (view == OP_VIEW_PREVIOUS) {
		*stats = results->previous.stats;
		stats->awaits_rotate = stats->state == OP_RUN_NONE;
		return;
	}
	*stats = results->current.stats;
	stats->delivered = results->buffer.delivered;
	stats->buffered = results->buffer.buffered;
	stats->lost_buffer = results->buffer.lost;
	if (view == OP_VIEW_CURRENT)
		subtract_stats(stats, &results->at_rotation);
}

static void close_interval(struct op_results *results, uint64_t time, struct op_interval *old)
{
	struct op_run_stats whole;

	op_results_stats(results, OP_VIEW_RUN, &whole);
	if (time >= whole.start_ns)
		whole.duration_ns = MIN(whole.duration_ns, time - whole.start_ns);
	*old = results->previous;
	results->previous = results->current;
	results->previous.stats = whole;
	results->previous.stats.state = OP_RUN_ENDED;
	subtract_stats(&results->previous.stats, &results->at_rotation);
	results->at_rotation = whole;
	op_event_buffer_retire(&results->buffer, op_stack_store_ref(results->store),
	                       op_stack_store_bytes(results->store));
	put_store(results->store);
}

static void keep_timelines(struct op_interval *interval)
{
	uint32_t count = 0;

	for (size_t i = 0; i < OP_COUNTERS; i++)
		count += interval->profiles[i] != NULL;
	for (size_t i = 0; i < OP_COUNTERS; i++)
		if (interval->profiles[i])
			op_profile_keep_timeline(interval->profiles[i], count);
}

bool op_results_rotate(struct op_results *results, uint64_t time, struct op_interval *old)
{
	struct op_stack_store *store = op_stack_store_new(results->profile_bytes);
	struct op_interval fresh = { 0 };
	bool complete = store;

	for (size_t i = 0; i < OP_COUNTERS && complete; i++) {
		const struct op_counter_stats *counter = &results->current.stats.counters[i];

		if (counter->period || counter->rate)
			complete = (fresh.profiles[i] = op_profile_new(store));
	}
	if (!complete) {
		op_interval_close(&fresh);
		put_store(store);
		return false;
	}
	keep_timelines(&fresh);
	if (results->store)
		close_interval(results, time, old);
	results->store = store;
	memcpy(results->current.profiles, fresh.profiles, sizeof(fresh.profiles));
	return true;
}

static size_t count_entries(struct op_results *results, struct op_profile *const *profile)
{
	LOCKED(&results->lock);

	return op_profile_sums(*profile).entry_count;
}

bool op_results_copy(struct op_results *results, enum op_view view, uint32_t counters,
                     struct op_interval *copy)
{
	const struct op_interval *from =
		view == OP_VIEW_PREVIOUS ? &results->previous : &results->current;

	for (size_t i = 0; i < OP_COUNTERS; i++) {
		const size_t entries =
			counters >> i & 1 ? count_entries(results, &from->profiles[i]) : 0;

		if ((counters >> i & 1) &&
		    !(copy->profiles[i] = op_profile_blank(entries + entries / 16)))
			return false;
	}
	LOCKED(&results->lock);

	op_results_stats(results, view, &copy->stats);
	for (size_t i = 0; i < OP_COUNTERS; i++) {
		if (!from->profiles[i])
			op_profile_free(TAKE(copy->profiles[i]));
		else if (copy->profiles[i] &&
		         (!op_profile_copy(copy->profiles[i], from->profiles[i]) ||
		          ((counters & OP_COPY_TIMELINES) &&
		           !op_profile_copy_timeline(copy->profiles[i], from->profiles[i]))))
			return false;
	}
	return true;
}
