/* Gives the events of task scope to a thread that has none, during a run. */
#include "base/alarm.h"
#include "sources/live/internal.h"

/* Opening an event waits for its thread's exec, which on some kernels a filesystem can stall. */
#define MAX_WAIT_NS (50 * NS_PER_MS)

struct latecomer {
	struct op_live *live;
	uint32_t tid;
	int result;
};

static int open_channel(struct op_live *live, struct op_channel *channel, uint32_t tid)
{
	int result = 0;

	if (channel->any_cpu)
		return op_live_open_event(live, channel, (int)tid, OP_ANY_CPU);
	for (uint32_t cpu = 0; cpu < live->cpu_end && result == 0; cpu++) {
		if (live->cpus[cpu].sideband.page && op_live_belongs_on(live, channel, cpu))
			result = op_live_open_event(live, channel, (int)tid, cpu);
		/* Some drivers know nothing of a CPU that is offline. */
		if (!live->cpus[cpu].attached && result != -ESRCH && result != -EINTR)
			result = 0;
	}
	return result;
}

/* The channel that reports forks comes first, so a child that it does not report has no event. */
static void open_events(void *argument)
{
	struct latecomer *thread = argument;
	struct op_live *live = thread->live;
	const size_t first = live->events.count;
	struct op_alarm alarm;

	if ((thread->result = op_alarm_set(&alarm, MAX_WAIT_NS)) < 0)
		return;
	for (size_t i = 0; i < live->channel_count && thread->result == 0; i++) {
		struct op_channel *channel = &live->channels[i];

		/* Doorbells leave the tasks for good. */
		if (channel->scope == OP_SCOPE_TASK &&
		    (channel->role != OP_ROLE_DOORBELL || live->spare_doorbell))
			thread->result = open_channel(live, channel, thread->tid);
	}
	op_alarm_clear(&alarm);
	for (size_t i = first; i < live->events.count; i++) {
		live->events.items[i].tid = thread->tid;
		live->events.items[i].table = op_live_newest_table(live);
	}
	if (thread->result == 0 && op_live_has_hung_up(&live->events.items[first]))
		thread->result = -ESRCH;
}

struct retiring {
	uint32_t tid;
	bool gone;
};

/* A thread's first event is the one that reports forks. */
static bool retire_if_gone(struct op_live *live, struct op_live_event *event, void *argument)
{
	const enum op_role first = live->follows_members ? OP_ROLE_COVERAGE : OP_ROLE_SIDEBAND;
	struct retiring *thread = argument;

	if (event->channel->role == first)
		*thread = (struct retiring){ event->tid, op_live_has_hung_up(event) };
	if (thread->gone && event->tid == thread->tid)
		op_live_retire_event(live, event);
	return true;
}

/* Tasks may come and go for as long as the run lasts. */
static void retire_gone(struct op_live *live)
{
	op_live_visit(live, 0, retire_if_gone, &(struct retiring){ 0 });
	op_live_drop_closed(live);
	live->retire_at = 2 * live->events.count;
}

int op_live_attach_late(struct op_live *live, uint32_t tid)
{
	struct latecomer thread = { live, tid };
	struct op_error err;

	if (!op_live_follows_tasks(live))
		return 0;
	if (live->events.count > live->retire_at)
		retire_gone(live);
	if (!op_live_table_room(live, live->channel_count * live->cpu_end) &&
	    op_live_add_table(live, &err) < 0)
		return -EMFILE;
	const size_t first = live->events.count;

	op_fd_table_call(op_live_newest_table(live), open_events, &thread);
	if (thread.result < 0)
		op_live_close_events(live, first);
	else
		live->attached_late_at = op_now();
	return thread.result ?: op_live_start_events(live, first, &err);
}
