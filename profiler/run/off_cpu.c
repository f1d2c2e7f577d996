#include "profiler/run/off_cpu.h"

#include <signal.h>

#include "base/table.h"
#include "profiler/run/thread_time.h"
#include "profiler/run/warnings.h"
#include "tasks/sleepers.h"

/* A thread still runs for a while after its exit has been recorded. */
#define LINGER_NS (10 * NS_PER_SEC)
#define SLEEPERS_WAIT_NS NS_PER_SEC
#define SWEEP_EVERY_NS (50 * NS_PER_MS)
/* A report that is read during the run has the waits that have gone on for this long. */
#define OVERDUE_NS (100 * NS_PER_MS)

struct off_cpu {
	struct op_stage stage;
	struct op_time_books books;
	uint64_t start; /* a thread that was not seen yet has been as it is since then; or 0 */
	struct op_sleepers *sleepers; /* or NULL */
	struct op_map threads;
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

	if (off_cpu->books.recorder->plan->settings.start_on_exec)
		return 0;
	off_cpu->start = time;
	off_cpu->sleepers = op_sleepers_find(off_cpu->books.recorder->tasks);
	return off_cpu->sleepers ? 0 : op_fail_memory(err);
}

static enum op_cause if_permitted(const struct off_cpu *off_cpu, enum op_cause cause)
{
	return off_cpu->books.recorder->plan->machine->kernel_permitted
	               ? cause
	               : OP_CAUSE_WAIT_NOT_PERMITTED;
}

/* A thread that is new here has been in `state` since before `time`. */
static struct op_thread_time *find_or_add(struct off_cpu *off_cpu, uint32_t pid, uint32_t tid,
                                          enum op_thread_state state, uint64_t time)
{
	struct op_thread_time *thread = op_map_get(&off_cpu->threads, tid);
	const size_t max = off_cpu->books.recorder->plan->tasks.max_bytes / (2 * sizeof(*thread));

	/* Neither the idle task nor one that has lost its id is waiting for anything. */
	if (thread || tid == 0 || tid == UINT32_MAX)
		return thread;
	thread = off_cpu->threads.count < max ? malloc(sizeof(*thread)) : NULL;
	if (!thread || !op_map_put(&off_cpu->threads, tid, thread)) {
		off_cpu->incomplete = true;
		free(thread);
		return NULL;
	}
	*thread = (struct op_thread_time){
		.pid = pid,
		.tid = tid,
		.state = state,
		.since = off_cpu->start ?: time,
		.why_no_stack = if_permitted(off_cpu, OP_CAUSE_WAIT_BEFORE_RUN),
	};
	return thread;
}

static void enter(struct off_cpu *off_cpu, struct op_thread_time *thread,
                  enum op_thread_state state, uint64_t time)
{
	op_thread_time_advance(&off_cpu->books, thread, time);
	if (op_thread_is_away(thread) && state == OP_THREAD_RUNNING) {
		thread->has_stack = false;
		thread->draw = (struct op_wait_draw){ 0 };
	}
	thread->state = state;
	thread->began = time;
}

/* Holds the sample of a context switch until the wait ends, and one of the clock for its share. */
static int off_cpu_sample(struct op_stage *stage, const struct op_sample *sample, bool may_wait)
{
	struct off_cpu *off_cpu = off_cpu_of(stage);
	struct op_resolved_sample resolved;
	const int result =
		op_recorder_resolve(off_cpu->books.recorder, sample, may_wait, &resolved);
	struct op_thread_time *thread = result == 0 ? find_or_add(off_cpu, sample->pid, sample->tid,
	                                                          OP_THREAD_RUNNING, sample->time)
	                                            : op_map_get(&off_cpu->threads, sample->tid);

	if (result == -EAGAIN)
		return result;
	if (!thread || thread->state == OP_THREAD_EXITED)
		return result < 0 ? result : -ESRCH;
	thread->cgroup = sample->cgroup;
	thread->cpu = sample->cpu;
	if (result < 0)
		return result;
	if (sample->flags & OP_SAMPLE_SWITCH) {
		enter(off_cpu, thread, OP_THREAD_RUNNING, sample->time);
		thread->stack = resolved;
		thread->has_stack = true;
	} else if (thread->state == OP_THREAD_RUNNING) {
		op_thread_time_advance(&off_cpu->books, thread, sample->time);
		op_thread_time_tick(&off_cpu->books, thread, &resolved);
	}
	return -ESRCH;
}

static void switch_out(struct off_cpu *off_cpu, struct op_thread_time *thread,
                       const struct op_sideband *sideband)
{
	/* The record of its return may have been lost. */
	enter(off_cpu, thread, OP_THREAD_RUNNING, sideband->time);
	thread->state =
		sideband->kind == OP_SIDEBAND_PREEMPTED ? OP_THREAD_RUNNABLE : OP_THREAD_BLOCKED;
	thread->draw = sideband->draw;
	thread->why_no_stack =
		if_permitted(off_cpu, sideband->draw.odds > 1 ? OP_CAUSE_WAIT_NOT_DRAWN
	                                                      : OP_CAUSE_WAIT_SAMPLE_LOST);
}

static void follow_switch(struct off_cpu *off_cpu, const struct op_sideband *sideband)
{
	const bool returns = sideband->kind == OP_SIDEBAND_SWITCH_IN;
	struct op_thread_time *thread =
		find_or_add(off_cpu, sideband->pid, sideband->tid,
	                    returns ? OP_THREAD_BLOCKED : OP_THREAD_RUNNING, sideband->time);

	if (!thread || thread->state == OP_THREAD_EXITED)
		return;
	thread->cpu = sideband->cpu;
	if (returns)
		enter(off_cpu, thread, OP_THREAD_RUNNING, sideband->time);
	else
		switch_out(off_cpu, thread, sideband);
}

/* What ran before a fork, an exec or an exit shares no stack with what follows under its id. */
static void follow_life(struct off_cpu *off_cpu, const struct op_sideband *sideband)
{
	const bool is_new = sideband->kind == OP_SIDEBAND_FORK;
	const struct op_thread_time *parent =
		is_new ? op_map_get(&off_cpu->threads, sideband->parent.tid) : NULL;
	struct op_thread_time *thread =
		find_or_add(off_cpu, sideband->pid, sideband->tid,
	                    is_new ? OP_THREAD_EXITED : OP_THREAD_RUNNING, sideband->time);

	if (!thread)
		return;
	if (!is_new)
		op_thread_time_advance(&off_cpu->books, thread, sideband->time);
	/* The moments before an exec are too few for a sample, and go with the new program. */
	if (sideband->kind != OP_SIDEBAND_EXEC || thread->running.has_last) {
		op_thread_time_flush(&off_cpu->books, thread, sideband->time, true);
		op_thread_time_clear(&off_cpu->books, thread);
	}
	thread->pid = sideband->pid;
	thread->cpu = sideband->cpu;
	thread->cgroup = parent ? parent->cgroup : is_new ? 0 : thread->cgroup;
	thread->since = thread->began = sideband->time;
	thread->draw = (struct op_wait_draw){ 0 };
	thread->why_no_stack = OP_CAUSE_NONE;
	/* A thread that calls exec takes over its exited leader's id. */
	thread->state = is_new                               ? OP_THREAD_RUNNABLE
	                : sideband->kind == OP_SIDEBAND_EXIT ? OP_THREAD_EXITED
	                                                     : OP_THREAD_RUNNING;
}

static bool off_cpu_sideband(struct op_stage *stage, const struct op_sideband *sideband)
{
	struct off_cpu *off_cpu = off_cpu_of(stage);
	struct op_thread_time *thread;

	switch (sideband->kind) {
	case OP_SIDEBAND_SWITCH_OUT:
	case OP_SIDEBAND_PREEMPTED:
	case OP_SIDEBAND_SWITCH_IN:
		follow_switch(off_cpu, sideband);
		break;
	case OP_SIDEBAND_WOKEN:
		thread = op_map_get(&off_cpu->threads, sideband->tid);
		if (thread && thread->state == OP_THREAD_BLOCKED)
			enter(off_cpu, thread, OP_THREAD_RUNNABLE, sideband->time);
		break;
	case OP_SIDEBAND_FORK:
	case OP_SIDEBAND_EXEC:
	case OP_SIDEBAND_EXIT:
		follow_life(off_cpu, sideband);
		break;
	default:
		break;
	}
	return true;
}

/* Its exit may have been among lost records. Signal 0 sends nothing. */
static void check_alive(struct op_thread_time *thread, uint64_t time)
{
	if (thread->state != OP_THREAD_EXITED && time > thread->since + LINGER_NS &&
	    kill((pid_t)thread->tid, 0) < 0 && errno == ESRCH)
		thread->state = OP_THREAD_EXITED;
}

static void forget(struct off_cpu *off_cpu, struct op_thread_time *thread, uint64_t time)
{
	op_thread_time_flush(&off_cpu->books, thread, time, true);
	op_thread_time_clear(&off_cpu->books, thread);
	free(op_map_remove(&off_cpu->threads, thread->tid));
}

static void off_cpu_catch_up(struct op_stage *stage, uint64_t time, bool is_read)
{
	struct off_cpu *off_cpu = off_cpu_of(stage);
	struct op_thread_time *thread;

	if (!is_read && time < off_cpu->swept_at + SWEEP_EVERY_NS)
		return;
	off_cpu->swept_at = time;
	/* A thread that is forgotten here must not pass for one that was never seen. */
	if (off_cpu->sleepers)
		op_sleepers_update(off_cpu->sleepers, &off_cpu->threads, 0);
	for (size_t at = 0; (thread = op_map_next(&off_cpu->threads, &at));) {
		if (thread->state == OP_THREAD_EXITED && time > thread->since + LINGER_NS) {
			forget(off_cpu, thread, time);
			at--; /* another may have moved into its slot */
			continue;
		}
		if (is_read && op_thread_is_away(thread) && time > thread->since + OVERDUE_NS) {
			check_alive(thread, time);
			op_thread_time_advance(&off_cpu->books, thread, time);
		}
		op_thread_time_flush(&off_cpu->books, thread, time, false);
	}
}

/* Makes samples of all that is still going on at `time`. */
static void off_cpu_settle(struct op_stage *stage, uint64_t time)
{
	struct off_cpu *off_cpu = off_cpu_of(stage);
	struct op_thread_time *thread;

	for (size_t at = 0; (thread = op_map_next(&off_cpu->threads, &at));) {
		check_alive(thread, time);
		op_thread_time_advance(&off_cpu->books, thread, time);
		op_thread_time_flush(&off_cpu->books, thread, time, true);
	}
	if (off_cpu->start)
		off_cpu->start = time;
}

static void off_cpu_rotate(struct op_stage *stage, const struct op_stack_store *old)
{
	struct off_cpu *off_cpu = off_cpu_of(stage);
	struct op_thread_time *thread;

	for (size_t at = 0; (thread = op_map_next(&off_cpu->threads, &at));)
		op_thread_time_rotate(&off_cpu->books, thread, old);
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
	*value = CONTAINER_OF(stage, const struct off_cpu, stage)->books.total_ns;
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
	const struct op_plan *plan = off_cpu->books.recorder->plan;
	const size_t sleepers = count_sleepers(off_cpu);

	if (!plan->machine->kernel_permitted)
		op_warn(stats,
		        "Waits have no stacks, which are taken in kernel mode; mount as root.");
	if (!plan->machine->kernel_permitted && plan->wall)
		op_warn(stats, "Kernel mode cannot be sampled, so running time there goes to the "
		               "thread's functions in user mode; mount as root.");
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
	struct op_thread_time *thread;

	for (size_t at = 0; (thread = op_map_next(&off_cpu->threads, &at));) {
		op_thread_time_clear(&off_cpu->books, thread);
		free(thread);
	}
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
		.catch_up = off_cpu_catch_up,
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
	off_cpu->books = (struct op_time_books){ recorder, received };
	op_stages_append(stages, &off_cpu->stage);
	return true;
}
