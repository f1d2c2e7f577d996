#include "profiler/run/off_cpu.h"

#include <signal.h>

/* A thread still runs for a while after its exit has been recorded. */
#define LINGER_NS (10 * NS_PER_SEC)
#define SLEEPERS_WAIT_NS NS_PER_SEC

enum state {
	RUNNING,
	LEAVING, /* its stack has been taken */
	BLOCKED,
	RUNNABLE,
	EXITED,
};

struct thread {
	uint32_t tid;
	enum state state;
	uint64_t since;
	struct op_resolved_sample left;
};

void op_off_cpu_free(struct op_off_cpu *off_cpu)
{
	struct thread *thread;

	for (size_t at = 0; (thread = op_map_next(&off_cpu->threads, &at));)
		free(thread);
	op_map_free(&off_cpu->threads);
	op_sleepers_free(off_cpu->sleepers);
}

int op_off_cpu_start(struct op_off_cpu *off_cpu, uint64_t time, struct op_error *err)
{
	off_cpu->start = time;
	off_cpu->sleepers = op_sleepers_find(off_cpu->recorder->tasks);
	return off_cpu->sleepers ? 0 : op_fail_memory(err);
}

size_t op_off_cpu_missing(const struct op_off_cpu *off_cpu)
{
	return off_cpu->sleepers && op_sleepers_update(off_cpu->sleepers, &off_cpu->threads, 0)
	               ? op_sleepers_count(off_cpu->sleepers)
	               : 0;
}

void op_off_cpu_finish(struct op_off_cpu *off_cpu)
{
	if (off_cpu->sleepers)
		op_sleepers_update(off_cpu->sleepers, &off_cpu->threads,
		                   op_now() + SLEEPERS_WAIT_NS);
}

static struct thread *find_or_add(struct op_off_cpu *off_cpu, uint32_t tid)
{
	const size_t max = off_cpu->recorder->plan->tasks.max_bytes / (4 * sizeof(struct thread));
	struct thread *thread = op_map_get(&off_cpu->threads, tid);

	/* Neither the idle task nor one that has lost its id is waiting for anything. */
	if (thread || tid == 0 || tid == UINT32_MAX)
		return thread;
	thread = off_cpu->threads.count < max ? calloc(1, sizeof(*thread)) : NULL;
	if (!thread || !op_map_put(&off_cpu->threads, tid, thread)) {
		off_cpu->incomplete = true;
		free(thread);
		return NULL;
	}
	thread->tid = tid;
	return thread;
}

int op_off_cpu_leave(struct op_off_cpu *off_cpu, const struct op_sample *sample, bool may_wait)
{
	struct thread *thread = find_or_add(off_cpu, sample->tid);

	if (!thread || thread->state == EXITED)
		return 0;
	const int result = op_recorder_resolve(off_cpu->recorder, sample, may_wait, &thread->left);

	thread->state = result == 0 ? LEAVING : RUNNING;
	return result;
}

/* For a wait whose stack was not taken. Its one frame is [unknown], and carries the cause. */
static bool resolve_without_stack(struct op_off_cpu *off_cpu, const struct op_sideband *sideband,
                                  struct thread *thread, enum op_cause cause)
{
	struct op_recorder *recorder = off_cpu->recorder;
	struct op_stack_trace *trace = &recorder->trace;
	const struct op_sample sample = {
		.time = sideband->time,
		.pid = sideband->pid,
		.tid = sideband->tid,
		.cpu = sideband->cpu,
		.counter = (uint8_t)recorder->plan->off_cpu_counter,
	};

	if (op_recorder_resolve(recorder, &sample, false, &thread->left) < 0)
		return false;
	if (!recorder->plan->machine->kernel_permitted)
		cause = OP_CAUSE_WAIT_NOT_PERMITTED;
	trace->frames[0] = (struct op_frame){ .kind = OP_FRAME_UNKNOWN, .cause = cause };
	trace->frames[1] = (struct op_frame){ .kind = OP_FRAME_CUT, .cause = cause };
	trace->count = recorder->plan->tasks.depth ? 2 : 1;
	thread->left.buffered.stack = op_stack_store_add_stack(recorder->results->store, trace);
	return true;
}

static bool is_away(const struct thread *thread)
{
	return thread->state == BLOCKED || thread->state == RUNNABLE;
}

static void end_wait(struct op_off_cpu *off_cpu, struct thread *thread, uint64_t time)
{
	static const struct op_frame runnable = { .kind = OP_FRAME_RUNNABLE };
	struct op_recorder *recorder = off_cpu->recorder;
	const struct op_plan *plan = recorder->plan;

	if (!is_away(thread) || time <= thread->since)
		return;
	struct op_resolved_sample wait = thread->left;

	wait.buffered.time = time;
	wait.buffered.period = time - thread->since;
	wait.buffered.flags = (wait.buffered.flags & OP_SAMPLE_KERNEL) | OP_SAMPLE_PERIOD;
	thread->since = time;
	off_cpu->total_ns += wait.buffered.period;
	if (plan->counts[plan->off_cpu_counter].kind == OP_COUNT_ONLY)
		return;
	if (thread->state == RUNNABLE) {
		wait.buffered.flags |= OP_SAMPLE_RUNNABLE;
		op_recorder_carry(recorder, recorder->results->store, &runnable, &wait);
	}
	off_cpu->received[wait.buffered.cpu]++;
	op_recorder_add(recorder, &wait, NULL);
}

static void sweep(struct op_off_cpu *off_cpu, uint64_t now)
{
	struct thread *thread;

	off_cpu->swept_at = now;
	/* A thread that is forgotten here must not pass for one that was never seen. */
	if (off_cpu->sleepers)
		op_sleepers_update(off_cpu->sleepers, &off_cpu->threads, 0);
	for (size_t at = 0; (thread = op_map_next(&off_cpu->threads, &at));) {
		if (thread->state != EXITED || now - thread->since < LINGER_NS)
			continue;
		free(op_map_remove(&off_cpu->threads, thread->tid));
		at--; /* another may have moved into its slot */
	}
}

static void switch_out(struct op_off_cpu *off_cpu, const struct op_sideband *sideband)
{
	struct thread *thread = find_or_add(off_cpu, sideband->tid);

	if (!thread || thread->state == EXITED)
		return;
	if (thread->state != LEAVING &&
	    !resolve_without_stack(off_cpu, sideband, thread, OP_CAUSE_WAIT_SAMPLE_LOST))
		return;
	thread->state = sideband->kind == OP_SIDEBAND_PREEMPTED ? RUNNABLE : BLOCKED;
	thread->since = sideband->time;
}

static void switch_in(struct op_off_cpu *off_cpu, const struct op_sideband *sideband)
{
	const bool seen = op_map_get(&off_cpu->threads, sideband->tid);
	struct thread *thread = find_or_add(off_cpu, sideband->tid);

	if (!thread || thread->state == EXITED)
		return;
	if (!seen && off_cpu->start &&
	    resolve_without_stack(off_cpu, sideband, thread, OP_CAUSE_WAIT_BEFORE_RUN)) {
		thread->state = BLOCKED;
		thread->since = off_cpu->start;
	}
	end_wait(off_cpu, thread, sideband->time);
	thread->state = RUNNING;
}

void op_off_cpu_apply(struct op_off_cpu *off_cpu, const struct op_sideband *sideband)
{
	struct thread *thread;

	switch (sideband->kind) {
	case OP_SIDEBAND_SWITCH_OUT:
	case OP_SIDEBAND_PREEMPTED:
		switch_out(off_cpu, sideband);
		break;
	case OP_SIDEBAND_SWITCH_IN:
		switch_in(off_cpu, sideband);
		break;
	case OP_SIDEBAND_WOKEN:
		thread = op_map_get(&off_cpu->threads, sideband->tid);
		if (thread && thread->state == BLOCKED) {
			end_wait(off_cpu, thread, sideband->time);
			thread->state = RUNNABLE;
		}
		break;
	case OP_SIDEBAND_FORK:
	case OP_SIDEBAND_EXEC: /* a thread that calls it takes over its exited leader's id */
	case OP_SIDEBAND_EXIT:
		if (sideband->time - off_cpu->swept_at > LINGER_NS)
			sweep(off_cpu, sideband->time);
		if ((thread = find_or_add(off_cpu, sideband->tid))) {
			thread->state = sideband->kind == OP_SIDEBAND_EXIT ? EXITED : RUNNING;
			thread->since = sideband->time;
		}
		break;
	default:
		break;
	}
}

void op_off_cpu_settle(struct op_off_cpu *off_cpu, uint64_t time)
{
	struct thread *thread;

	for (size_t at = 0; (thread = op_map_next(&off_cpu->threads, &at));) {
		/* Its exit may have been among lost records. Signal 0 sends nothing. */
		if (is_away(thread) && kill((pid_t)thread->tid, 0) < 0 && errno == ESRCH &&
		    time - thread->since > LINGER_NS)
			thread->state = EXITED;
		end_wait(off_cpu, thread, time);
	}
	if (off_cpu->start)
		off_cpu->start = time;
}

void op_off_cpu_carry(struct op_off_cpu *off_cpu, const struct op_stack_store *old)
{
	struct thread *thread;

	for (size_t at = 0; (thread = op_map_next(&off_cpu->threads, &at));)
		if (is_away(thread) || thread->state == LEAVING)
			op_recorder_carry(off_cpu->recorder, old, NULL, &thread->left);
}
