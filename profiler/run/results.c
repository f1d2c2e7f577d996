#include "profiler/run/results.h"

#include <string.h>

bool op_ledger_open(struct op_ledger *ledger, uint32_t cpus)
{
	pthread_mutex_init(&ledger->lock, NULL);
	ledger->cpus = calloc(cpus, sizeof(*ledger->cpus));
	return ledger->cpus;
}

static void put_catalog(struct op_catalog *catalog)
{
	if (catalog)
		op_ref_put(op_catalog_ref(catalog));
}

void op_interval_close(struct op_interval *interval)
{
	for (size_t slot = 0; slot < OP_SLOTS; slot++)
		op_profile_free(TAKE(interval->profiles[slot]));
}

void op_ledger_close(struct op_ledger *ledger)
{
	op_event_buffer_free(&ledger->buffer);
	op_interval_close(&ledger->current);
	op_interval_close(&ledger->previous);
	put_catalog(ledger->catalog);
	free(ledger->cpus);
	pthread_mutex_destroy(&ledger->lock);
}

/* Scaled counts are estimates, and may fall. */
static void subtract(uint64_t *from, uint64_t amount)
{
	*from -= MIN(*from, amount);
}

static void subtract_facts(struct op_facts *facts, const struct op_facts *before)
{
	facts->start_ns += before->duration_ns;
	if (facts->start_epoch_ns)
		facts->start_epoch_ns += before->duration_ns;
	subtract(&facts->duration_ns, before->duration_ns);
	subtract(&facts->delivered, before->delivered);
	subtract(&facts->lost_ring, before->lost_ring);
	subtract(&facts->lost_buffer, before->lost_buffer);
	subtract(&facts->received, before->received);
	subtract(&facts->lost_changes, before->lost_changes);
	for (size_t i = 0; i < OP_SLOTS; i++) {
		struct op_slot_facts *slot = &facts->slots[i];
		const struct op_slot_facts *was = &before->slots[i];

		subtract(&slot->value, was->value);
		subtract(&slot->cpu_ns, was->cpu_ns);
		subtract(&slot->stolen_ns, was->stolen_ns);
		subtract(&slot->enabled_ns, was->enabled_ns);
		subtract(&slot->running_ns, was->running_ns);
		subtract(&slot->unsampled_ns, was->unsampled_ns);
		subtract(&slot->throttled, was->throttled);
		subtract(&slot->throttled_ns, was->throttled_ns);
		subtract(&slot->samples, was->samples);
		subtract(&slot->weight, was->weight);
		subtract(&slot->cut, was->cut);
		subtract(&slot->weight_due, was->weight_due);
	}
}

void op_ledger_facts(const struct op_ledger *ledger, enum op_view view, struct op_facts *facts)
{
	if (view == OP_VIEW_PREVIOUS) {
		*facts = ledger->previous.facts;
		facts->awaits_rotate = facts->state == OP_RUN_NONE;
		return;
	}
	*facts = ledger->current.facts;
	facts->delivered = ledger->buffer.delivered;
	facts->buffered = ledger->buffer.buffered;
	facts->lost_buffer = ledger->buffer.lost;
	if (view == OP_VIEW_CURRENT)
		subtract_facts(facts, &ledger->at_rotation);
}

static void close_interval(struct op_ledger *ledger, uint64_t time, struct op_interval *old)
{
	struct op_facts whole;

	op_ledger_facts(ledger, OP_VIEW_RUN, &whole);
	if (time >= whole.start_ns)
		whole.duration_ns = MIN(whole.duration_ns, time - whole.start_ns);
	*old = ledger->previous;
	ledger->previous = ledger->current;
	ledger->previous.facts = whole;
	ledger->previous.facts.state = OP_RUN_ENDED;
	subtract_facts(&ledger->previous.facts, &ledger->at_rotation);
	ledger->at_rotation = whole;
	op_event_buffer_retire(&ledger->buffer, op_catalog_ref(ledger->catalog),
	                       op_catalog_bytes(ledger->catalog));
	put_catalog(ledger->catalog);
}

bool op_ledger_rotate(struct op_ledger *ledger, uint64_t time, struct op_interval *old)
{
	struct op_catalog *catalog = op_catalog_new(ledger->profile_bytes);
	struct op_interval fresh = { 0 };
	bool complete = catalog;

	for (size_t i = 0; i < OP_SLOTS && complete; i++) {
		const struct op_slot_facts *slot = &ledger->current.facts.slots[i];

		if (slot->period || slot->rate)
			complete = (fresh.profiles[i] = op_profile_new(catalog));
	}
	if (!complete) {
		op_interval_close(&fresh);
		put_catalog(catalog);
		return false;
	}
	if (ledger->catalog)
		close_interval(ledger, time, old);
	ledger->catalog = catalog;
	memcpy(ledger->current.profiles, fresh.profiles, sizeof(fresh.profiles));
	return true;
}

static size_t count_rows(struct op_ledger *ledger, struct op_profile *const *profile)
{
	LOCKED(&ledger->lock);

	return op_profile_sums(*profile).row_count;
}

bool op_ledger_copy(struct op_ledger *ledger, enum op_view view, uint32_t slots,
                    struct op_interval *copy)
{
	const struct op_interval *from =
		view == OP_VIEW_PREVIOUS ? &ledger->previous : &ledger->current;

	for (size_t i = 0; i < OP_SLOTS; i++) {
		const size_t rows = slots >> i & 1 ? count_rows(ledger, &from->profiles[i]) : 0;

		if ((slots >> i & 1) && !(copy->profiles[i] = op_profile_blank(rows + rows / 16)))
			return false;
	}
	LOCKED(&ledger->lock);

	op_ledger_facts(ledger, view, &copy->facts);
	for (size_t i = 0; i < OP_SLOTS; i++) {
		if (!from->profiles[i])
			op_profile_free(TAKE(copy->profiles[i]));
		else if (copy->profiles[i] &&
		         !op_profile_copy(copy->profiles[i], from->profiles[i]))
			return false;
	}
	return true;
}
