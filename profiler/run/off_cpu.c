#include "profiler/run/off_cpu.h"

#include <signal.h>

#include "profiler/run/first_stacks.h"
#include "profiler/run/thread_states.h"
#include "profiler/run/warnings.h"

/* A thread still runs for a while after its exit has been recorded. */
#define LINGER_NS (10 * NS_PER_SEC)
/* The last sums of its waits have come by then. */
#define LAST_SUMS_NS (10 * NS_PER_MS)
/* What a sweep may spend on reading the stacks of long waits. */
#define READ_STACKS_NS (20 * NS_PER_MS)
#define READ_TRIES 4
/* What the end of an interval may spend on waiting for the first stacks' unwind tables. */
#define AWAIT_RULES_NS NS_PER_SEC
#define SWEEP_EVERY_NS (50 * NS_PER_MS)
/* A report that is read during the run has the waits that have gone on for this long. */
#define OVERDUE_NS (100 * NS_PER_MS)

static struct op_off_cpu *off_cpu_of(struct op_stage *stage)
{
	return CONTAINER_OF(stage, struct op_off_cpu, stage);
}

static void address_sample(const struct op_off_cpu *off_cpu, const struct op_thread_time *thread,
                           struct op_sample *sample)
{
	sample->period = 1;
	sample->cgroup = thread->cgroup;
	sample->cpu = thread->cpu;
	sample->counter = (uint8_t)off_cpu->totals.recorder->plan->off_cpu_counter;
}

/* A stack goes through the merge, so that it can wait for an index or a JIT runtime's reader. */
static bool submit(struct op_off_cpu *off_cpu, const struct op_thread_time *thread,
                   struct op_sample *sample, uint64_t time)
{
	sample->time = time;
	address_sample(off_cpu, thread, sample);
	if (!op_merge_queue_add_sample(off_cpu->merge_queue, sample))
		return false;
	off_cpu->totals.received[sample->cpu]++;
	return true;
}

static void presume_stack(struct op_off_cpu *off_cpu, struct op_thread_time *thread,
                          const struct op_resolved_sample *stack)
{
	thread->stack = *stack;
	thread->has_stack = true;
	thread->lacks_jit_names = op_first_stack_lacks_jit_names(off_cpu->totals.recorder, stack);
	thread->lacks_rules = op_first_stack_lacks_rules(off_cpu->totals.recorder, stack);
}

static void add_first(void *context, const struct op_snapshot_thread *found)
{
	struct op_off_cpu *off_cpu = context;
	const struct op_plan *plan = off_cpu->totals.recorder->plan;
	const struct op_thread_view *view = &found->view;
	struct op_sample sample = found->sample;
	const enum op_thread_state state = view->state != 'R' ? OP_THREAD_BLOCKED
	                                   : view->on_cpu     ? OP_THREAD_RUNNING
	                                                      : OP_THREAD_RUNNABLE;
	struct op_thread_time *thread =
		view->state == 'Z' || view->state == 'X'
			? NULL
			: op_off_cpu_thread(off_cpu, sample.pid, view->tid, state, off_cpu->start);

	if (!thread)
		return;
	thread->is_presumed = true;
	thread->cgroup = view->cgroup;
	thread->cpu = MIN(sample.cpu, plan->machine->cpu_end - 1);
	if (!sample.pc || found->moved || !op_thread_is_away(thread))
		return;
	thread->stack_read_at = sample.time;
	thread->first_switches = view->switches;
	if (!submit(off_cpu, thread, &sample, off_cpu->start) &&
	    op_recorder_resolve(off_cpu->totals.recorder, &sample, false, &thread->stack) == 0)
		presume_stack(off_cpu, thread, &thread->stack);
}

static bool open_snapshotter(struct op_off_cpu *off_cpu)
{
	if (!off_cpu->snapshotter)
		off_cpu->snapshotter = op_first_stacks_open(off_cpu->totals.recorder->plan);
	return off_cpu->snapshotter;
}

/* A run that starts at an exec has no thread that is waiting already. */
static int off_cpu_start(struct op_stage *stage, uint64_t time, struct op_error *err)
{
	struct op_off_cpu *off_cpu = off_cpu_of(stage);
	struct op_recorder *recorder = off_cpu->totals.recorder;

	off_cpu->start = time;
	if (recorder->plan->settings.start_on_exec)
		return 0;
	if (!open_snapshotter(off_cpu))
		return op_fail_memory(err);
	off_cpu->unread =
		op_first_stacks_read(off_cpu->snapshotter, recorder->tasks, add_first, off_cpu);
	return 0;
}

/* Holds the sample of a context switch until the wait ends, and one of the clock for its share. */
static int off_cpu_sample(struct op_stage *stage, const struct op_sample *sample, bool may_wait)
{
	struct op_off_cpu *off_cpu = off_cpu_of(stage);
	struct op_recorder *recorder = off_cpu->totals.recorder;
	const struct op_sample shown = op_switch_leaf_apply(&off_cpu->switch_leaf, sample,
	                                                    recorder->plan->live.kernel_chain);
	struct op_resolved_sample resolved;
	const int result = op_recorder_resolve(recorder, &shown, may_wait, &resolved);
	struct op_thread_time *thread =
		result == 0 ? op_off_cpu_thread(off_cpu, sample->pid, sample->tid,
	                                        OP_THREAD_RUNNING, sample->time)
			    : op_map_get(&off_cpu->threads, sample->tid);

	if (result == -EAGAIN)
		return result;
	if (!thread || thread->state == OP_THREAD_EXITED)
		return result < 0 ? result : -ESRCH;
	thread->cgroup = sample->cgroup;
	thread->cpu = sample->cpu;
	const bool was_read = sample->time == off_cpu->start || thread->awaits_stack;

	thread->awaits_stack = false;
	if (result < 0)
		return result;
	if (was_read && thread->is_presumed) {
		presume_stack(off_cpu, thread, &resolved);
		return -ESRCH;
	}
	op_thread_time_confirm(thread, OP_THREAD_RUNNING);
	/* The record of its return may be missing, but a sample shows that it runs. */
	if (sample->flags & OP_SAMPLE_SWITCH || (op_thread_is_away(thread) && !was_read))
		op_thread_time_enter(&off_cpu->totals, thread, OP_THREAD_RUNNING, sample->time);
	if (sample->flags & OP_SAMPLE_SWITCH) {
		thread->stack = resolved;
		thread->has_stack = true;
	} else if (thread->state == OP_THREAD_RUNNING) {
		op_thread_time_advance(&off_cpu->totals, thread, sample->time);
		op_thread_time_tick(&off_cpu->totals, thread, &resolved);
	}
	return -ESRCH;
}

static bool off_cpu_sideband(struct op_stage *stage, const struct op_sideband *sideband)
{
	op_off_cpu_follow(off_cpu_of(stage), sideband);
	return true;
}

/* Its exit may have been among lost records. Signal 0 sends nothing. */
static void check_alive(struct op_thread_time *thread, uint64_t time)
{
	if (thread->state != OP_THREAD_EXITED && time > thread->since + LINGER_NS &&
	    kill((pid_t)thread->tid, 0) < 0 && errno == ESRCH)
		thread->state = OP_THREAD_EXITED;
}

/* A wait that was not drawn has turned out long. The last try takes what frames there are. */
static void read_stack(struct op_off_cpu *off_cpu, struct op_thread_time *thread, uint64_t time,
                       uint64_t deadline)
{
	if (!op_thread_is_away(thread) || thread->has_stack || thread->draw.odds <= 1 ||
	    time < thread->began + OP_LONG_WAIT_NS || thread->read_tries == READ_TRIES ||
	    op_now() >= deadline || !open_snapshotter(off_cpu))
		return;
	thread->stack_read_at = op_first_stack_of(
		off_cpu->snapshotter, off_cpu->totals.recorder, thread->pid, thread->tid,
		op_now() + READ_STACKS_NS, ++thread->read_tries < READ_TRIES, &thread->stack);
	thread->has_stack = thread->stack_read_at;
}

/* A thread that has not run since the first snapshot has no record that could come before this. */
static void add_again(void *context, const struct op_snapshot_thread *found)
{
	struct op_off_cpu *off_cpu = context;
	struct op_thread_time *thread = op_map_get(&off_cpu->threads, found->view.tid);
	struct op_sample sample = found->sample;

	if (thread && sample.pc && !found->moved && found->view.switches == thread->first_switches)
		thread->awaits_stack = submit(off_cpu, thread, &sample, off_cpu->swept_at);
}

/*
 * JIT code is named only if its reader saw it near a sample's time, and readers are slow to start.
 */
static void read_jit_names(struct op_off_cpu *off_cpu, struct op_thread_time *thread, uint64_t time,
                           uint64_t deadline)
{
	if (!thread->is_presumed || !thread->lacks_jit_names || thread->awaits_stack ||
	    time < thread->stack_read_at || thread->read_tries == READ_TRIES ||
	    op_now() >= deadline)
		return;
	thread->read_tries++;
	op_first_stacks_read_one(off_cpu->snapshotter, off_cpu->totals.recorder->tasks, thread->pid,
	                         thread->tid, op_now() + READ_STACKS_NS, add_again, off_cpu);
}

static void unwind_again(void *context, const struct op_snapshot_thread *found)
{
	struct op_off_cpu *off_cpu = context;
	struct op_thread_time *thread = op_map_get(&off_cpu->threads, found->view.tid);
	struct op_sample sample = found->sample;
	struct op_resolved_sample stack;

	if (!thread || !sample.pc || found->moved || found->view.switches != thread->first_switches)
		return;
	address_sample(off_cpu, thread, &sample);
	if (op_recorder_resolve(off_cpu->totals.recorder, &sample, false, &stack) == 0)
		presume_stack(off_cpu, thread, &stack);
}

/*
 * In a full merge queue a first stack cannot wait for an index, yet it may stand for a whole run.
 */
static bool read_with_rules(struct op_off_cpu *off_cpu, struct op_thread_time *thread,
                            uint64_t deadline)
{
	if (!thread->is_presumed || !thread->lacks_rules || op_now() >= deadline)
		return false;
	thread->lacks_rules = false;
	op_first_stacks_read_one(off_cpu->snapshotter, off_cpu->totals.recorder->tasks, thread->pid,
	                         thread->tid, MAX(deadline, op_now() + READ_STACKS_NS),
	                         unwind_again, off_cpu);
	return thread->lacks_rules;
}

static void off_cpu_catch_up(struct op_stage *stage, uint64_t time, bool is_read)
{
	struct op_off_cpu *off_cpu = off_cpu_of(stage);
	struct op_thread_time *thread;

	if (!is_read && time < off_cpu->swept_at + SWEEP_EVERY_NS)
		return;
	const uint64_t deadline = op_now() + READ_STACKS_NS;

	off_cpu->swept_at = time;
	for (size_t at = 0; (thread = op_map_next(&off_cpu->threads, &at));) {
		if (thread->state == OP_THREAD_EXITED && time > thread->since + LINGER_NS) {
			op_off_cpu_forget(off_cpu, thread, time);
			at--; /* another may have moved into its slot */
			continue;
		}
		read_stack(off_cpu, thread, time, deadline);
		read_with_rules(off_cpu, thread, deadline);
		read_jit_names(off_cpu, thread, time, deadline);
		if (is_read && op_thread_is_away(thread) && time > thread->since + OVERDUE_NS &&
		    time >= thread->stack_read_at) {
			check_alive(thread, time);
			op_thread_time_advance(&off_cpu->totals, thread, time);
		}
		op_thread_time_flush(&off_cpu->totals, thread, time,
		                     thread->state == OP_THREAD_EXITED &&
		                             time > thread->since + LAST_SUMS_NS);
	}
}

/* Makes samples of all that is still going on at `time`. */
static void off_cpu_settle(struct op_stage *stage, uint64_t time)
{
	struct op_off_cpu *off_cpu = off_cpu_of(stage);
	const uint64_t deadline = op_now() + AWAIT_RULES_NS;
	struct op_thread_time *thread;

	for (size_t at = 0; (thread = op_map_next(&off_cpu->threads, &at));) {
		while (read_with_rules(off_cpu, thread, deadline))
			usleep(NS_PER_MS / NS_PER_US);
		check_alive(thread, time);
		op_thread_time_advance(&off_cpu->totals, thread, time);
		op_thread_time_flush(&off_cpu->totals, thread, time, true);
	}
}

/* A few milliseconds of a thread that waits very often may count as running here. */
static void off_cpu_rotate(struct op_stage *stage, const struct op_stack_store *old)
{
	struct op_off_cpu *off_cpu = off_cpu_of(stage);
	struct op_thread_time *thread;

	for (size_t at = 0; (thread = op_map_next(&off_cpu->threads, &at));)
		op_thread_time_rotate(&off_cpu->totals, thread, old);
}

static bool off_cpu_value(const struct op_stage *stage, uint32_t counter, uint64_t *value)
{
	if (!(stage->counters >> counter & 1))
		return false;
	*value = CONTAINER_OF(stage, const struct op_off_cpu, stage)->totals.total_ns;
	return true;
}

static void off_cpu_warn(const struct op_stage *stage, struct op_run_stats *stats)
{
	const struct op_off_cpu *off_cpu = CONTAINER_OF(stage, const struct op_off_cpu, stage);
	const struct op_plan *plan = off_cpu->totals.recorder->plan;

	if (!plan->machine->kernel_permitted)
		op_warn(stats,
		        "Waits have no stacks, which are taken in kernel mode; mount as root.");
	if (!plan->machine->kernel_permitted && plan->wall)
		op_warn(stats, "Kernel mode cannot be sampled, so running time there goes to the "
		               "thread's functions in user mode; mount as root.");
	if (plan->machine->kernel_permitted && !plan->tasks.depth &&
	    plan->counts[plan->off_cpu_counter].kind != OP_COUNT_ONLY)
		op_warn(stats, "Without callers, waits do not show which function waits; write 64 "
		               "to backtrace_depth.");
	if (!plan->live.wakeups)
		op_warn(stats,
		        "Only preempted tasks show as [runnable]: the wait for a CPU after a "
		        "wake-up counts as blocked, unless root profiles from the host.");
	if (off_cpu->unread)
		op_warn(stats,
		        "%zu of the processes could not be read at the start, so their threads "
		        "count "
		        "only from when they next ran; try opfs stacks on them.",
		        off_cpu->unread);
	if (off_cpu->incomplete)
		op_warn(stats,
		        "There were too many threads to follow every wait; narrow the targets.");
}

static void off_cpu_free(struct op_stage *stage)
{
	struct op_off_cpu *off_cpu = off_cpu_of(stage);
	struct op_thread_time *thread;

	for (size_t at = 0; (thread = op_map_next(&off_cpu->threads, &at));) {
		op_thread_time_clear(&off_cpu->totals, thread);
		free(thread);
	}
	op_map_free(&off_cpu->threads);
	op_snapshotter_free(off_cpu->snapshotter);
	free(off_cpu);
}

bool op_off_cpu_append(struct op_stages *stages, struct op_recorder *recorder, struct op_sink *sink)
{
	static const struct op_stage_ops ops = {
		.start = off_cpu_start,
		.sample = off_cpu_sample,
		.sideband = off_cpu_sideband,
		.catch_up = off_cpu_catch_up,
		.settle = off_cpu_settle,
		.rotate = off_cpu_rotate,
		.value = off_cpu_value,
		.warn = off_cpu_warn,
		.free = off_cpu_free,
	};
	struct op_off_cpu *off_cpu = calloc(1, sizeof(*off_cpu));

	if (!off_cpu)
		return false;
	off_cpu->stage.ops = &ops;
	off_cpu->stage.counters = 1U << recorder->plan->off_cpu_counter;
	off_cpu->stage.needs_order = true;
	off_cpu->totals = (struct op_time_totals){ recorder, sink->received };
	off_cpu->merge_queue = sink->merge_queue;
	op_stages_append(stages, &off_cpu->stage);
	return true;
}
