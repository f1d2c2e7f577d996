#include "profiler/run/off_cpu.h"

#include <signal.h>

#include "base/table.h"
#include "profiler/run/warnings.h"
#include "tasks/sleepers.h"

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

struct off_cpu {
	struct op_stage stage;
	struct op_recorder *recorder;
	uint64_t *received;
	uint64_t start; /* a thread that was not seen to leave has been away since then; or 0 */
	struct op_sleepers *sleepers; /* or NULL */
	struct op_map threads;
	uint64_t total_ns;
	uint64_t swept_at;
	bool incomplete; /* some threads did not fit */
};

static struct off_cpu *off_cpu_of(struct op_stage *stage)
{
	return CONTAINER_OF(stage, struct off_cpu, stage);
}

/* Looks for threads that are already asleep. A run that starts at an exec has none. */
static int off_cpu_start(struct op_stage *stage, uint64_t time, struct op_error *err)
{
	struct off_cpu *off_cpu = off_cpu_of(stage);

	if (off_cpu->recorder->plan->settings.start_on_exec)
		return 0;
	off_cpu->start = time;
	off_cpu->sleepers = op_sleepers_find(off_cpu->recorder->tasks);
	return off_cpu->sleepers ? 0 : op_fail_memory(err);
}

static struct thread *find_or_add(struct off_cpu *off_cpu, uint32_t tid)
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

/* Holds the sample of a context switch until the wait ends. */
static int off_cpu_sample(struct op_stage *stage, const struct op_sample *sample, bool may_wait)
{
	struct off_cpu *off_cpu = off_cpu_of(stage);
	struct thread *thread = find_or_add(off_cpu, sample->tid);

	if (!thread || thread->state == EXITED)
		return -ESRCH;
	const int result = op_recorder_resolve(off_cpu->recorder, sample, may_wait, &thread->left);

	thread->state = result == 0 ? LEAVING : RUNNING;
	return result < 0 ? result : -ESRCH;
}

/* For a wait whose stack was not taken. Its one frame is [unknown], and carries the cause. */
static bool resolve_without_stack(struct off_cpu *off_cpu, const struct op_sideband *sideband,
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
	trace->frames[0] = (struct op_frame){ .role = OP_FRAME_UNKNOWN, .cause = cause };
	trace->frames[1] = (struct op_frame){ .role = OP_FRAME_CUT, .cause = cause };
	trace->count = recorder->plan->tasks.depth ? 2 : 1;
	thread->left.buffered.stack = op_stack_store_add_stack(recorder->results->store, trace);
	return true;
}

static bool is_away(const struct thread *thread)
{
	return thread->state == BLOCKED || thread->state == RUNNABLE;
}

static void end_wait(struct off_cpu *off_cpu, struct thread *thread, uint64_t time)
{
	static const struct op_frame runnable = { .role = OP_FRAME_RUNNABLE };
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
		op_recorder_reintern(recorder, recorder->results->store, &runnable, &wait);
	}
	off_cpu->received[wait.buffered.cpu]++;
	op_recorder_append(recorder, &wait);
}

static void sweep(struct off_cpu *off_cpu, uint64_t now)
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

static void switch_out(struct off_cpu *off_cpu, const struct op_sideband *sideband)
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

static void switch_in(struct off_cpu *off_cpu, const struct op_sideband *sideband)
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

static bool off_cpu_sideband(struct op_stage *stage, const struct op_sideband *sideband)
{
	struct off_cpu *off_cpu = off_cpu_of(stage);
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
	return true;
}

/* Makes samples of the waits that are still going on at `time`. */
static void off_cpu_settle(struct op_stage *stage, uint64_t time)
{
	struct off_cpu *off_cpu = off_cpu_of(stage);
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

static void off_cpu_rotate(struct op_stage *stage, const struct op_stack_store *old)
{
	struct off_cpu *off_cpu = off_cpu_of(stage);
	struct thread *thread;

	for (size_t at = 0; (thread = op_map_next(&off_cpu->threads, &at));)
		if (is_away(thread) || thread->state == LEAVING)
			op_recorder_reintern(off_cpu->recorder, old, NULL, &thread->left);
}

/* Waits a little to learn which threads have slept throughout. */
static void off_cpu_finish(struct op_stage *stage)
{
	struct off_cpu *off_cpu = off_cpu_of(stage);

	if (off_cpu->sleepers)
		op_sleepers_update(off_cpu->sleepers, &off_cpu->threads,
		                   op_now() + SLEEPERS_WAIT_NS);
}

static bool off_cpu_value(const struct op_stage *stage, uint32_t counter, uint64_t *value)
{
	if (!(stage->counters >> counter & 1))
		return false;
	*value = CONTAINER_OF(stage, const struct off_cpu, stage)->total_ns;
	return true;
}

/* Counts the threads that have slept since before the run, and so have no sample. */
static size_t count_sleepers(const struct off_cpu *off_cpu)
{
	return off_cpu->sleepers && op_sleepers_update(off_cpu->sleepers, &off_cpu->threads, 0)
	               ? op_sleepers_count(off_cpu->sleepers)
	               : 0;
}

static void off_cpu_warn(const struct op_stage *stage, struct op_run_stats *stats)
{
	const struct off_cpu *off_cpu = CONTAINER_OF(stage, const struct off_cpu, stage);
	const struct op_plan *plan = off_cpu->recorder->plan;
	const size_t sleepers = count_sleepers(off_cpu);

	if (!plan->machine->kernel_permitted)
		op_warn(stats,
		        "Waits have no stacks, which are taken in kernel mode; mount as root.");
	if (!plan->live.wakeups)
		op_warn(stats,
		        "Only preempted tasks show as [runnable]: the wait for a CPU after a "
		        "wake-up counts as blocked, unless root profiles from the host.");
	if (sleepers)
		op_warn(stats,
		        "%zu %s slept since before the run and %s missing; start the run before "
		        "the "
		        "wait, or see /proc/PID/task/*/stack.",
		        sleepers, sleepers == 1 ? "thread has" : "threads have",
		        sleepers == 1 ? "is" : "are");
	if (off_cpu->incomplete)
		op_warn(stats,
		        "There were too many threads to follow every wait; narrow the targets.");
}

static void off_cpu_free(struct op_stage *stage)
{
	struct off_cpu *off_cpu = off_cpu_of(stage);
	struct thread *thread;

	for (size_t at = 0; (thread = op_map_next(&off_cpu->threads, &at));)
		free(thread);
	op_map_free(&off_cpu->threads);
	op_sleepers_free(off_cpu->sleepers);
	free(off_cpu);
}

bool op_off_cpu_append(struct op_stages *stages, struct op_recorder *recorder, uint64_t *received)
{
	static const struct op_stage_ops ops = {
		.start = off_cpu_start,
		.sample = off_cpu_sample,
		.sideband = off_cpu_sideband,
		.settle = off_cpu_settle,
		.rotate = off_cpu_rotate,
		.finish = off_cpu_finish,
		.value = off_cpu_value,
		.warn = off_cpu_warn,
		.free = off_cpu_free,
	};
	struct off_cpu *off_cpu = calloc(1, sizeof(*off_cpu));

	if (!off_cpu)
		return false;
	off_cpu->stage.ops = &ops;
	off_cpu->stage.counters = 1U << recorder->plan->off_cpu_counter;
	off_cpu->stage.needs_order = true;
	off_cpu->recorder = recorder;
	off_cpu->received = received;
	op_stages_append(stages, &off_cpu->stage);
	return true;
}
