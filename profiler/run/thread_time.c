#include "profiler/run/thread_time.h"

#include "sources/bpf/scheduler_abi.h"

/* How long a pool holds a sample while it has too few. */
#define RUNNING_HOLD_NS (100 * NS_PER_MS)
#define SITE_HOLD_NS (500 * NS_PER_MS)
/*
 * How many samples share a pool's time. Where their weights differ, as those of waits do, the
 * shares favour the light ones: among 32 by 2 points, if a fifth are seven times as heavy.
 */
#define RUNNING_SAMPLES 32
#define SITE_SAMPLES 512

static size_t pool_bytes(const struct op_time_pool *pool)
{
	return pool->held.capacity * sizeof(*pool->held.items);
}

static bool has_room(const struct op_time_totals *totals)
{
	return totals->bytes < totals->recorder->plan->tasks.max_bytes / 4;
}

/* `sample` has its period, and as its time the moment at which that ended. */
static void emit(struct op_time_totals *totals, struct op_resolved_sample sample,
                 enum op_thread_state state, uint64_t now)
{
	struct op_recorder *recorder = totals->recorder;
	const struct op_plan *plan = recorder->plan;
	struct op_buffered_sample *buffered = &sample.buffered;
	const struct op_frame marker = { .role = state == OP_THREAD_RUNNABLE ? OP_FRAME_RUNNABLE
		                                                             : OP_FRAME_BLOCKED };

	totals->total_ns += buffered->period;
	if (!buffered->period || plan->counts[plan->off_cpu_counter].kind == OP_COUNT_ONLY)
		return;
	sample.held_ms = (uint16_t)MIN((now - MIN(now, buffered->time)) / NS_PER_MS, UINT16_MAX);
	buffered->time = now;
	buffered->flags = (buffered->flags & OP_SAMPLE_KERNEL) | OP_SAMPLE_PERIOD;
	if (state == OP_THREAD_RUNNABLE)
		buffered->flags |= OP_SAMPLE_RUNNABLE;
	const struct op_stack_store *store = recorder->results->store;
	const struct op_stack stack = op_stack_store_stack(store, buffered->stack);

	if ((state == OP_THREAD_RUNNABLE || (state == OP_THREAD_BLOCKED && plan->wall)) &&
	    op_stack_store_frame(store, stack.frames[0])->role != marker.role)
		op_recorder_reintern(recorder, store, &marker, &sample);
	totals->received[buffered->cpu]++;
	op_recorder_append(recorder, &sample);
}

/*
 * For time whose stack was not taken: its leaf is at `pc`, or else [unknown], and the [cut] above
 * it carries the cause. Returns false if the thread is none of the run's targets.
 */
static bool resolve_without_stack(struct op_time_totals *totals,
                                  const struct op_thread_time *thread, uint64_t pc,
                                  enum op_cause cause, struct op_resolved_sample *resolved)
{
	struct op_recorder *recorder = totals->recorder;
	struct op_stack_store *store = recorder->results->store;
	struct op_stack_trace *trace = &recorder->trace;
	const struct op_sample sample = {
		.time = thread->since,
		.pc = pc,
		.cgroup = thread->cgroup,
		.pid = thread->pid,
		.tid = thread->tid,
		.cpu = thread->cpu,
		.counter = (uint8_t)recorder->plan->off_cpu_counter,
	};

	if (op_recorder_resolve(recorder, &sample, false, resolved) < 0)
		return false;
	const struct op_stack found = op_stack_store_stack(store, resolved->buffered.stack);

	trace->frames[0] = *op_stack_store_frame(store, found.frames[0]);
	if (!trace->frames[0].image)
		trace->frames[0] =
			(struct op_frame){ .role = cause ? OP_FRAME_UNKNOWN : OP_FRAME_RUNNABLE,
			                   .cause = cause };
	trace->frames[1] = (struct op_frame){ .role = OP_FRAME_CUT, .cause = cause };
	trace->count = cause && recorder->plan->tasks.depth ? 2 : 1;
	resolved->status = 0;
	resolved->buffered.stack = op_stack_store_add_stack(store, trace);
	return true;
}

static void share_out(struct op_time_totals *totals, const struct op_thread_time *thread,
                      struct op_time_pool *pool, enum op_thread_state state, uint64_t now)
{
	struct op_resolved_sample *samples;
	struct op_resolved_sample stackless;
	const size_t count = op_time_pool_share(pool, &samples);

	for (size_t i = 0; i < count; i++)
		emit(totals, samples[i], state, now);
	if (pool->ns &&
	    resolve_without_stack(totals, thread, 0,
	                          state == OP_THREAD_RUNNING ? OP_CAUSE_RAN_UNSAMPLED
	                                                     : OP_CAUSE_WAIT_SAMPLE_LOST,
	                          &stackless)) {
		stackless.buffered.time = pool->until;
		stackless.buffered.period = pool->ns;
		emit(totals, stackless, state, now);
	}
	pool->ns = 0;
}

/* Of a thread that waits often, the latest running time may yet turn out to be summed waits. */
static void share_settled(struct op_time_totals *totals, const struct op_thread_time *thread,
                          struct op_time_pool *pool, enum op_thread_state state, uint64_t now)
{
	const uint64_t kept = state == OP_THREAD_RUNNING && thread->sites.count
	                              ? MIN(pool->ns, OP_BPF_SUMS_NS)
	                              : 0;

	pool->ns -= kept;
	share_out(totals, thread, pool, state, now);
	pool->ns = kept;
}

static void hold(struct op_time_totals *totals, const struct op_thread_time *thread,
                 struct op_time_pool *pool, const struct op_resolved_sample *sample,
                 uint64_t weight)
{
	totals->bytes -= pool_bytes(pool);
	op_time_pool_hold(pool, sample, thread->since, weight);
	totals->bytes += pool_bytes(pool);
	if (pool->held.count >= (pool == &thread->running ? RUNNING_SAMPLES : SITE_SAMPLES) ||
	    !has_room(totals))
		share_settled(totals, thread, pool, thread->state, thread->since);
}

static void free_pool(struct op_time_totals *totals, struct op_time_pool *pool)
{
	totals->bytes -= pool_bytes(pool);
	op_time_pool_free(pool);
}

/* Returns NULL if there is no room for the site. */
static struct op_wait_site *find_site(struct op_time_totals *totals, struct op_thread_time *thread,
                                      uint64_t key)
{
	const size_t capacity = thread->sites.capacity;

	for (size_t i = 0; i < thread->sites.count; i++)
		if (thread->sites.items[i].key == key)
			return &thread->sites.items[i];
	if (!has_room(totals) || !OP_VECTOR_PUSH(&thread->sites, (struct op_wait_site){ key }))
		return NULL;
	totals->bytes += (thread->sites.capacity - capacity) * sizeof(struct op_wait_site);
	return &thread->sites.items[thread->sites.count - 1];
}

/* Returns false if the wait is not for its site's pool. */
static bool pool_wait(struct op_time_totals *totals, struct op_thread_time *thread, uint64_t from)
{
	struct op_wait_site *site = thread->draw.odds && !thread->stack_read_at &&
	                                            thread->since - thread->began < OP_LONG_WAIT_NS
	                                    ? find_site(totals, thread, thread->draw.site)
	                                    : NULL;

	if (!site)
		return false;
	const bool blocked = thread->state == OP_THREAD_BLOCKED;
	struct op_time_pool *pool = blocked ? &site->blocked : &site->runnable;
	struct op_time_pool *other = blocked ? &site->runnable : &site->blocked;
	const bool is_exact = thread->draw.odds == 1;
	/* The others that a drawn wait stands for took no stack, and so were blocked for longer. */
	const uint64_t lead = blocked && from == thread->left_at ? thread->draw.lead_ns : 0;

	site->used_at = thread->since;
	if (!is_exact)
		op_time_pool_add(pool, from, thread->since);
	if (thread->has_stack && !other->has_last)
		op_time_pool_hold(other, &thread->stack, thread->since, 0);
	if (thread->has_stack)
		hold(totals, thread, pool, &thread->stack,
		     is_exact ? 0 : (lead + thread->since - from) * thread->draw.odds - lead);
	return !is_exact;
}

void op_thread_time_advance(struct op_time_totals *totals, struct op_thread_time *thread,
                            uint64_t time)
{
	const uint64_t from = thread->since;
	struct op_resolved_sample wait;

	if (time <= from || thread->state == OP_THREAD_EXITED)
		return;
	thread->since = time;
	if (thread->state == OP_THREAD_RUNNING) {
		if (totals->recorder->plan->wall)
			op_time_pool_add(&thread->running, from, time);
		return;
	}
	if (pool_wait(totals, thread, from))
		return;
	if (thread->has_stack && time >= thread->stack_read_at)
		wait = thread->stack;
	else if (!resolve_without_stack(totals, thread, thread->draw.pc, thread->why_no_stack,
	                                &wait))
		return;
	wait.buffered.time = time;
	wait.buffered.period = time - from;
	emit(totals, wait, thread->state, time);
}

enum op_cause op_why_no_wait_stack(const struct op_time_totals *totals, enum op_cause cause)
{
	return totals->recorder->plan->machine->kernel_permitted ? cause
	                                                         : OP_CAUSE_WAIT_NOT_PERMITTED;
}

void op_thread_time_enter(struct op_time_totals *totals, struct op_thread_time *thread,
                          enum op_thread_state state, uint64_t time)
{
	op_thread_time_advance(totals, thread, time);
	if (op_thread_is_away(thread) && state == OP_THREAD_RUNNING) {
		thread->has_stack = false;
		thread->stack_read_at = thread->read_tries = 0;
		thread->draw = (struct op_wait_draw){ 0 };
	}
	thread->state = state;
	thread->began = time;
}

void op_thread_time_leave(struct op_time_totals *totals, struct op_thread_time *thread,
                          uint64_t time, bool is_preempted, struct op_wait_draw draw)
{
	/* The record of its return may have been lost. */
	op_thread_time_enter(totals, thread, OP_THREAD_RUNNING, time);
	thread->state = is_preempted ? OP_THREAD_RUNNABLE : OP_THREAD_BLOCKED;
	thread->left_at = time;
	thread->draw = draw;
	thread->stack_read_at = 0;
	thread->why_no_stack = op_why_no_wait_stack(
		totals, draw.odds > 1 ? OP_CAUSE_WAIT_NOT_DRAWN : OP_CAUSE_WAIT_SAMPLE_LOST);
}

void op_thread_time_add_earlier_wait(struct op_time_totals *totals, struct op_thread_time *thread,
                                     const struct op_earlier_wait *wait)
{
	if (thread->state == OP_THREAD_EXITED || wait->left_at < thread->left_at)
		return;
	/* An interval may have ended since. Only wall has counted that time already, as running. */
	if (!totals->recorder->plan->wall && thread->state == OP_THREAD_RUNNING &&
	    wait->left_at > MAX(thread->began, thread->left_at))
		thread->since = wait->left_at;
	if (wait->left_at > thread->left_at)
		op_thread_time_leave(totals, thread, wait->left_at, false, wait->draw);
	if (wait->woken_at && thread->state == OP_THREAD_BLOCKED)
		op_thread_time_enter(totals, thread, OP_THREAD_RUNNABLE, wait->woken_at);
}

/* Running time that has gone into an earlier interval stays there, so that each still adds up. */
static void add_summed(struct op_time_totals *totals, struct op_thread_time *thread,
                       struct op_wait_site *site, enum op_thread_state state, uint64_t ns)
{
	struct op_time_pool spare = { 0 };
	struct op_time_pool *pool = !site                        ? &spare
	                            : state == OP_THREAD_BLOCKED ? &site->blocked
	                                                         : &site->runnable;

	if (totals->recorder->plan->wall) {
		ns = MIN(ns, thread->running.ns);
		thread->running.ns -= ns;
	}
	op_time_pool_add(pool, thread->summed.until - ns, thread->summed.until);
	if (!site)
		share_out(totals, thread, pool, state, thread->since);
}

void op_thread_time_add_sum(struct op_time_totals *totals, struct op_thread_time *thread,
                            const struct op_summed_waits *sum)
{
	if (sum->until < thread->summed.until ||
	    (sum->until == thread->summed.until && sum->index <= thread->summed.index))
		return;
	thread->summed = *sum;
	if (thread->state == OP_THREAD_RUNNING)
		op_thread_time_advance(totals, thread, sum->until);

	struct op_wait_site *site = find_site(totals, thread, sum->site);

	if (site)
		site->used_at = thread->since;
	add_summed(totals, thread, site, OP_THREAD_BLOCKED, sum->blocked_ns);
	add_summed(totals, thread, site, OP_THREAD_RUNNABLE, sum->runnable_ns);
}

void op_thread_time_rename(struct op_time_totals *totals, struct op_thread_time *thread,
                           uint64_t time)
{
	struct op_resolved_sample renamed;

	if (!op_thread_is_away(thread) || !thread->has_stack)
		return;
	if (time >= thread->stack_read_at)
		op_thread_time_advance(totals, thread, time);
	if (resolve_without_stack(totals, thread, 0, thread->why_no_stack, &renamed))
		thread->stack.buffered.task_info = renamed.buffered.task_info;
}

void op_thread_time_tick(struct op_time_totals *totals, struct op_thread_time *thread,
                         const struct op_resolved_sample *sample)
{
	hold(totals, thread, &thread->running, sample, sample->buffered.period);
}

static bool is_due(const struct op_time_pool *pool, uint64_t now, uint64_t hold_ns)
{
	return pool->held.count && pool->held.items[0].buffered.time + hold_ns < now;
}

void op_thread_time_flush(struct op_time_totals *totals, struct op_thread_time *thread,
                          uint64_t now, bool all)
{
	size_t kept = 0;

	if (all)
		share_out(totals, thread, &thread->running, OP_THREAD_RUNNING, now);
	else if (is_due(&thread->running, now, RUNNING_HOLD_NS))
		share_settled(totals, thread, &thread->running, OP_THREAD_RUNNING, now);
	for (size_t i = 0; i < thread->sites.count; i++) {
		struct op_wait_site *site = &thread->sites.items[i];
		const bool is_idle = site->used_at + SITE_HOLD_NS < now;

		if (all || is_idle || is_due(&site->blocked, now, SITE_HOLD_NS))
			share_out(totals, thread, &site->blocked, OP_THREAD_BLOCKED, now);
		if (all || is_idle || is_due(&site->runnable, now, SITE_HOLD_NS))
			share_out(totals, thread, &site->runnable, OP_THREAD_RUNNABLE, now);
		if (is_idle) {
			free_pool(totals, &site->blocked);
			free_pool(totals, &site->runnable);
		} else {
			thread->sites.items[kept++] = *site;
		}
	}
	thread->sites.count = kept;
}

void op_thread_time_rotate(struct op_time_totals *totals, struct op_thread_time *thread,
                           const struct op_stack_store *old)
{
	if (thread->has_stack)
		op_recorder_reintern(totals->recorder, old, NULL, &thread->stack);
	op_time_pool_rotate(&thread->running, totals->recorder, old);
	for (size_t i = 0; i < thread->sites.count; i++) {
		op_time_pool_rotate(&thread->sites.items[i].blocked, totals->recorder, old);
		op_time_pool_rotate(&thread->sites.items[i].runnable, totals->recorder, old);
	}
}

void op_thread_time_clear(struct op_time_totals *totals, struct op_thread_time *thread)
{
	free_pool(totals, &thread->running);
	for (size_t i = 0; i < thread->sites.count; i++) {
		free_pool(totals, &thread->sites.items[i].blocked);
		free_pool(totals, &thread->sites.items[i].runnable);
	}
	totals->bytes -= thread->sites.capacity * sizeof(struct op_wait_site);
	free(thread->sites.items);
	memset(&thread->sites, 0, sizeof(thread->sites));
	thread->has_stack = false;
}
