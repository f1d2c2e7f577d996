/*
 * Takes the waits of wall and off-cpu from the programs of sources/bpf/scheduler.bpf.c. No event
 * then belongs to a task: scheduling even a dummy one in and out costs more than those programs do.
 */
#include <sys/mman.h>

#include "base/bpf.h"
#include "sources/live/internal.h"

enum {
	LINKS = 4
};

struct op_live_scheduler {
	struct op_bpf_scheduler *shared;
	int links[LINKS];
	uint64_t stopped_at;
	OP_VECTOR(struct op_sideband) polled; /* and not yet queued */
	/* By ledger: the latest of its times that polling has told of. */
	struct told {
		uint64_t sums;
		uint64_t wait;
	} told[OP_BPF_LEDGERS];
};

/*
 * Another counter would need events on the tasks, or on the cgroup. Of several targets, each starts
 * at its own exec.
 */
static bool suits(const struct op_live_plan *plan)
{
	return plan->wakeups && plan->evsel_count == 1 && plan->cgroup < 0 &&
	       (plan->switches ?: plan->evsels)->kernel &&
	       !(plan->start_on_exec && plan->pid_count > 1);
}

static bool connect_programs(struct op_live *live, const struct op_bpf_object *object)
{
	struct op_live_scheduler *scheduler = live->scheduler;
	struct op_bpf_scheduler *shared =
		op_bpf_object_share(object, "scheduler", sizeof(*shared), &(int){ 0 });

	if (!(scheduler->shared = shared))
		return false;
	shared->has_targets = live->plan.pid_count > 0;
	shared->targets.follows_children = live->plan.child_filter.children != OP_CHILDREN_NONE;
	live->marks = shared->has_targets ? &shared->targets : NULL;

	const struct {
		int program;
		const char *tracepoint;
	} hooks[LINKS] = {
		{ object->program, "sched_switch" },
		{ object->others[OP_BPF_ON_WAKEUP], "sched_wakeup" },
		{ object->others[OP_BPF_ON_TIMER], "hrtimer_expire_entry" },
		{ object->others[OP_BPF_ON_NEW_TASK], live->marks ? OP_BPF_NEW_TASK_HOOK : NULL },
	};

	for (size_t i = 0; i < LINKS && hooks[i].tracepoint; i++)
		if ((scheduler->links[i] = op_bpf_attach(hooks[i].program, hooks[i].tracepoint)) <
		    0)
			return false;
	return true;
}

void op_live_plan_scheduler(struct op_live *live)
{
	if (!suits(&live->plan) || !op_live_load_bpf(live, OP_BPF_AT_SWITCH))
		return;
	if ((live->scheduler = calloc(1, sizeof(*live->scheduler)))) {
		memset(live->scheduler->links, -1, sizeof(live->scheduler->links));
		if (connect_programs(live, op_bpf_sampler_object(live->bpf, OP_BPF_AT_SWITCH)))
			return;
	}
	op_live_free_scheduler(live);
	/* It was made without knowing the channels. */
	op_bpf_sampler_free(TAKE(live->bpf));
	live->tried_hooks = 0;
}

void op_live_free_scheduler(struct op_live *live)
{
	AUTO_FREE struct op_live_scheduler *scheduler = TAKE(live->scheduler);

	live->marks = NULL;
	if (!scheduler)
		return;
	for (size_t i = 0; i < LINKS; i++)
		op_close(&scheduler->links[i]);
	if (scheduler->shared)
		munmap(scheduler->shared, sizeof(*scheduler->shared));
	free(scheduler->polled.items);
}

void op_live_switch_scheduler(struct op_live *live, bool on)
{
	if (!live->scheduler)
		return;
	__atomic_store_n(&live->scheduler->shared->is_on, on, __ATOMIC_SEQ_CST);
	live->scheduler->stopped_at = on ? 0 : op_now();
}

int op_live_connect_scheduler(const struct op_live *live, uint32_t cpu, int event)
{
	return op_bpf_element(BPF_MAP_UPDATE_ELEM,
	                      op_bpf_sampler_object(live->bpf, OP_BPF_AT_SWITCH), "samples", cpu,
	                      &event);
}

/* ---- From the programs' terms to side-band records */

static struct op_wait_draw draw_of(const struct op_bpf_wait *wait)
{
	return wait->odds ? (struct op_wait_draw){ wait->site, wait->pc, wait->odds }
	                  : (struct op_wait_draw){ 0 };
}

/* `sideband` has the time and the thread. */
static struct op_sideband earlier_wait(struct op_sideband sideband, const struct op_bpf_wait *wait)
{
	sideband.kind = OP_SIDEBAND_EARLIER_WAIT;
	sideband.wait = (struct op_earlier_wait){
		.draw = draw_of(wait),
		.left_at = wait->left_at,
		.woken_at = wait->is_preempted ? wait->left_at : wait->woken_at,
	};
	return sideband;
}

static struct op_sideband summed_waits(struct op_sideband sideband, const struct op_bpf_sums *sums,
                                       uint32_t index)
{
	const struct op_bpf_site_sum *sum = &sums->sites[index];

	sideband.kind = OP_SIDEBAND_SUMMED_WAITS;
	sideband.sum = (struct op_summed_waits){ sums->until, index, sum->site, sum->blocked_ns,
		                                 sum->runnable_ns };
	return sideband;
}

/* After a failure the whole change is offered again, and what is told twice counts once. */
static bool enqueue_change(struct op_merge_queue *merge_queue, const struct op_bpf_change *change,
                           uint32_t cpu, uint64_t time)
{
	struct op_sideband sideband = { time,        OP_SIDEBAND_WOKEN, cpu,
		                        change->pid, change->tid,       .name = "" };
	struct op_sideband part;

	switch ((enum op_bpf_change_kind)change->kind) {
	case OP_BPF_LEFT:
		sideband.kind =
			change->wait.is_preempted ? OP_SIDEBAND_PREEMPTED : OP_SIDEBAND_SWITCH_OUT;
		sideband.draw = draw_of(&change->wait);
		/*
		 * A task that needs this CPU to end the wait was held up as long as its start was.
		 */
		if (sideband.draw.odds && !change->wait.hands_over)
			sideband.draw.lead_ns = (uint32_t)(time - change->wait.left_at);
		break;
	case OP_BPF_WOKEN:
		break;
	case OP_BPF_RETURNED:
		part = earlier_wait(sideband, &change->wait);
		if (change->wait.left_at && !op_merge_queue_add_sideband(merge_queue, &part))
			return false;
		sideband.kind = OP_SIDEBAND_SWITCH_IN;
		break;
	case OP_BPF_SUMMED:
		for (uint32_t i = 0; i < OP_BPF_SUMMED_SITES && change->sums.sites[i].site; i++) {
			part = summed_waits(sideband, &change->sums, i);
			if (!op_merge_queue_add_sideband(merge_queue, &part))
				return false;
		}
		return true;
	}
	return op_merge_queue_add_sideband(merge_queue, &sideband);
}

bool op_live_take_scheduling(struct op_live *live, struct op_merge_queue *merge_queue, uint32_t cpu,
                             struct op_cursor bytes, struct op_progress *progress)
{
	struct op_bpf_change change = { 0 };
	struct op_bpf_record record;

	op_cursor_take(&bytes, sizeof(uint64_t) * (2 + live->has_ids));

	const uint64_t time = op_cursor_u64(&bytes);

	op_cursor_copy(&bytes, &record, sizeof(record));
	op_cursor_copy(&bytes, &change, MIN(record.size, sizeof(change)));
	if (enqueue_change(merge_queue, &change, cpu, time))
		return true;
	progress->horizon = MIN(progress->horizon, time);
	progress->more = true;
	return false;
}

/* ---- Ledgers: a thread that stops switching sends nothing more, so its last part is fetched */

/*
 * Copies what `stamp` dates. Returns false unless that is from after `after` and before `before`.
 */
static bool copy_settled(void *copy, const void *shared, size_t size, __u64 *stamp, uint64_t after,
                         uint64_t before)
{
	const uint64_t time = __atomic_load_n(stamp, __ATOMIC_ACQUIRE);

	if (time <= after || time >= before)
		return false;
	memcpy(copy, shared, size);
	return __atomic_fetch_add(stamp, 0, __ATOMIC_ACQ_REL) == time;
}

static void poll_ledger(struct op_live *live, uint32_t tid, uint64_t time)
{
	struct op_live_scheduler *scheduler = live->scheduler;
	struct op_bpf_ledger *ledger = &scheduler->shared->ledgers[tid % OP_BPF_LEDGERS];
	struct told *told = &scheduler->told[tid % OP_BPF_LEDGERS];
	const struct op_sideband thread = { time, .cpu = MIN(ledger->cpu, live->cpu_end - 1),
		                            .pid = ledger->pid, .tid = tid, .name = "" };
	struct op_bpf_sums sums;
	struct op_bpf_wait wait;

	if (!OP_VECTOR_RESERVE(&scheduler->polled,
	                       scheduler->polled.count + OP_BPF_SUMMED_SITES + 1))
		return;
	if (copy_settled(&sums, &ledger->sums, sizeof(sums), &ledger->sums.until, told->sums,
	                 time)) {
		told->sums = sums.until;
		for (uint32_t i = 0; i < OP_BPF_SUMMED_SITES && sums.sites[i].site; i++)
			scheduler->polled.items[scheduler->polled.count++] =
				summed_waits(thread, &sums, i);
	}
	const uint64_t woken_at = __atomic_load_n(&ledger->wait.woken_at, __ATOMIC_RELAXED);
	const bool is_newly_woken = woken_at > told->wait && woken_at < time;

	if (copy_settled(&wait, &ledger->wait, sizeof(wait), &ledger->wait.left_at,
	                 is_newly_woken ? 0 : told->wait, time)) {
		wait.woken_at = wait.woken_at < time ? wait.woken_at : 0;
		told->wait = MAX(wait.left_at, wait.woken_at);
		scheduler->polled.items[scheduler->polled.count++] = earlier_wait(thread, &wait);
	}
}

void op_live_poll_ledgers(struct op_live *live, uint64_t horizon)
{
	const struct op_live_scheduler *scheduler = live->scheduler;
	const uint64_t time = MIN(horizon, scheduler->stopped_at ?: UINT64_MAX);

	for (size_t i = 0; i < OP_BPF_LEDGERS; i++) {
		const uint64_t tid =
			__atomic_load_n(&scheduler->shared->owners[i], __ATOMIC_RELAXED);

		if (tid)
			poll_ledger(live, (uint32_t)tid, time);
	}
}

void op_live_queue_polled(struct op_live *live, struct op_merge_queue *merge_queue,
                          struct op_progress *progress)
{
	struct op_live_scheduler *scheduler = live->scheduler;
	struct op_sideband *polled = scheduler->polled.items;
	size_t done = 0;

	while (done < scheduler->polled.count &&
	       op_merge_queue_add_change(merge_queue, &polled[done]))
		done++;
	if (!(scheduler->polled.count -= done))
		return;
	memmove(polled, polled + done, scheduler->polled.count * sizeof(*polled));
	progress->horizon = MIN(progress->horizon, polled->time);
	progress->more = true;
}
