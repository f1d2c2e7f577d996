/*
 * Wakes the run's thread for side-band records, except in a storm of them.
 *
 * Each wake-up of a ring is an interrupt, which the task that made the record pays for, even if
 * nobody waits. A ring's watermark cannot change, and a paused ring loses records. So the side-band
 * rings wake only as they fill, and a second event writes the same records to a "doorbell", which
 * wakes at each. That one can be paused, while the run's thread looks by the clock.
 *
 * On whole CPUs, doorbells ring for bystanders too. On tasks, each fork must copy one for each CPU.
 * So a run with pids begins with the second kind, and takes the first at a storm of forks.
 */
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "sources/live/internal.h"

/* A storm is so many records on a CPU, with no longer gap between the passes that find them. */
#define STORM_RECORDS 64
#define STORM_GAP_NS (2 * NS_PER_MS)
/* A doorbell is resumed to learn whether the storm goes on: less often, the longer it lasts. */
#define MIN_PAUSE_NS (20 * NS_PER_MS)
#define MAX_PAUSE_NS (200 * NS_PER_MS)
#define PAUSE_SHARE 4
/* More events than this would slow the start of a run. */
#define MAX_TASK_DOORBELLS 1024

/* A task's directory has a link for each thread, and two more. */
bool op_live_doorbells_fit_tasks(const struct op_live *live)
{
	size_t threads = 0;

	for (size_t i = 0; i < live->plan.pid_count; i++) {
		struct stat status;
		char path[32];

		snprintf(path, sizeof(path), "/proc/%u/task", live->plan.pids[i]);
		if (stat(path, &status) == 0)
			threads += status.st_nlink - 2;
	}
	return threads * live->cpu_end <= MAX_TASK_DOORBELLS;
}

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

static bool close_if_task_doorbell(struct op_live *live UNUSED, struct op_live_event *event,
                                   void *argument UNUSED)
{
	if (event->channel->role == OP_ROLE_DOORBELL && event->channel->scope == OP_SCOPE_TASK)
		op_close(&event->fd);
	return true;
}

bool op_live_move_doorbells(struct op_live *live)
{
	struct op_channel *wide = live->spare_doorbell;

	if (!wide)
		return true;
	wide->dormant = false;
	if (op_live_open_on_cpus(live, wide) < 0) {
		wide->dormant = true;
		return false;
	}
	live->spare_doorbell = NULL;
	op_live_visit(live, 0, close_if_task_doorbell, NULL);
	op_live_drop_closed(live);
	return true;
}

/* Returns whether a record may come to the CPU's side-band ring with no wake-up to follow. */
static bool answer(struct op_live *live, struct op_live_cpu *cpu, uint64_t now)
{
	struct op_doorbell *doorbell = &cpu->doorbell;
	struct op_ring *ring = &doorbell->ring;
	bool for_targets = false;
	bool has_fork = false;

	if (doorbell->paused_until && now >= doorbell->paused_until) {
		set_paused(doorbell, 0);
		doorbell->rang_at = now;
		/* A record that has just missed the doorbell may not be in the other ring yet. */
		return true;
	}
	if (doorbell->paused_until || !op_ring_begin(ring))
		return doorbell->paused_until;
	if (now > doorbell->rang_at + STORM_GAP_NS) {
		doorbell->records = 0;
		doorbell->began_at = now;
	}
	doorbell->rang_at = now;
	for (struct op_cursor record; (record = op_ring_peek(ring, live->scratch)).left;
	     ring->tail += record.left) {
		for_targets |= may_be_targets(live, record);
		has_fork |= op_cursor_u32(&(struct op_cursor){ record.at, record.left }) ==
		            PERF_RECORD_FORK;
		doorbell->records++;
	}
	op_ring_end(ring);
	if (doorbell->records >= STORM_RECORDS && live->polls_until <= now)
		live->polls_until =
			now + MIN(MAX((now - doorbell->began_at) / PAUSE_SHARE, MIN_PAUSE_NS),
		                  MAX_PAUSE_NS);
	/* While the thread looks by the clock for one CPU, no other need ring. */
	if (live->polls_until > now)
		set_paused(doorbell, live->polls_until);
	if (doorbell->paused_until && has_fork && !live->stopped)
		op_live_move_doorbells(live);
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
