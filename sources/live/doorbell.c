/*
 * Wakes the run's thread for side-band records, except in a storm of them.
 *
 * Each wake-up of a ring is an interrupt, which the task that made the record pays for, even if
 * nobody waits. A ring's watermark cannot change, and a paused ring loses records. So the side-band
 * rings wake only as they fill, and a second event writes the same records to a "doorbell", which
 * wakes at each. That one can be paused, while the run's thread looks by the clock.
 */
#include <sys/ioctl.h>

#include "sources/live/internal.h"

/* A storm is so many records on a CPU, with no longer gap between the passes that find them. */
#define STORM_RECORDS 64
#define STORM_GAP_NS (2 * NS_PER_MS)
/* After this long a doorbell is resumed, to learn whether the storm goes on. */
#define PAUSE_NS (20 * NS_PER_MS)

/* Every record begins with its process, which for a fork the parent follows. */
static bool may_be_targets(const struct op_live *live, struct op_cursor record)
{
	op_cursor_take(&record, sizeof(struct perf_event_header));
	const uint32_t pid = op_cursor_u32(&record);
	const uint32_t parent = op_cursor_u32(&record);

	return !live->plan.pid_count || op_live_may_be_target(live, pid) ||
	       op_live_may_be_target(live, parent);
}

static void set_paused(struct op_doorbell *doorbell, uint64_t until)
{
	if (ioctl(doorbell->ring.fd, PERF_EVENT_IOC_PAUSE_OUTPUT, (unsigned long)(until != 0)) == 0)
		doorbell->paused_until = until;
}

/* Returns whether a record may come to the CPU's side-band ring with no wake-up to follow. */
static bool answer(struct op_live *live, struct op_live_cpu *cpu, uint64_t now)
{
	struct op_doorbell *doorbell = &cpu->doorbell;
	struct op_ring *ring = &doorbell->ring;
	bool for_targets = false;

	if (doorbell->paused_until && now >= doorbell->paused_until) {
		set_paused(doorbell, 0);
		doorbell->rang_at = now;
		/* A record that has just missed the doorbell may not be in the other ring yet. */
		return true;
	}
	if (doorbell->paused_until || !op_ring_begin(ring))
		return doorbell->paused_until;
	if (now > doorbell->rang_at + STORM_GAP_NS)
		doorbell->records = 0;
	doorbell->rang_at = now;
	for (struct op_cursor record; (record = op_ring_peek(ring, live->scratch)).left;
	     ring->tail += record.left) {
		for_targets |= may_be_targets(live, record);
		doorbell->records++;
	}
	op_ring_end(ring);
	if (doorbell->records >= STORM_RECORDS)
		set_paused(doorbell, now + PAUSE_NS);
	/* The kernel may write to the doorbell first. */
	return doorbell->paused_until || (for_targets && !op_ring_begin(&cpu->sideband));
}

bool op_live_answer_doorbells(struct op_live *live, uint64_t now)
{
	bool unannounced = false;

	for (uint32_t cpu = 0; live->has_doorbells && cpu < live->cpu_end; cpu++)
		unannounced |= answer(live, &live->cpus[cpu], now);
	return unannounced;
}
