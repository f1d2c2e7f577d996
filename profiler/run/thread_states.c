#include "profiler/run/thread_states.h"

#include "tasks/inspect.h"

struct op_thread_time *op_off_cpu_thread(struct op_off_cpu *off_cpu, uint32_t pid, uint32_t tid,
                                         enum op_thread_state state, uint64_t time)
{
	struct op_thread_time *thread = op_map_get(&off_cpu->threads, tid);
	const size_t max = off_cpu->totals.recorder->plan->tasks.max_bytes / (2 * sizeof(*thread));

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
		.since = MAX(time, off_cpu->start),
		.why_no_stack = op_why_no_wait_stack(&off_cpu->totals, OP_CAUSE_WAIT_BEFORE_RUN),
	};
	return thread;
}

void op_off_cpu_forget(struct op_off_cpu *off_cpu, struct op_thread_time *thread, uint64_t time)
{
	op_thread_time_flush(&off_cpu->totals, thread, time, true);
	op_thread_time_clear(&off_cpu->totals, thread);
	free(op_map_remove(&off_cpu->threads, thread->tid));
}

static void follow_switch(struct op_off_cpu *off_cpu, const struct op_sideband *sideband)
{
	const bool returns = sideband->kind == OP_SIDEBAND_SWITCH_IN;
	struct op_thread_time *thread =
		op_off_cpu_thread(off_cpu, sideband->pid, sideband->tid,
	                          returns ? OP_THREAD_BLOCKED : OP_THREAD_RUNNING, sideband->time);

	if (!thread || thread->state == OP_THREAD_EXITED)
		return;
	thread->cpu = sideband->cpu;
	op_thread_time_confirm(thread, returns ? OP_THREAD_BLOCKED : OP_THREAD_RUNNING);
	if (returns)
		op_thread_time_enter(&off_cpu->totals, thread, OP_THREAD_RUNNING, sideband->time);
	else
		op_thread_time_leave(&off_cpu->totals, thread, sideband->time,
		                     sideband->kind == OP_SIDEBAND_PREEMPTED, sideband->draw);
}

/* What ran before a fork, an exec or an exit shares no stack with what follows under its id. */
static void follow_life(struct op_off_cpu *off_cpu, const struct op_sideband *sideband)
{
	const bool is_new = sideband->kind == OP_SIDEBAND_FORK;
	const struct op_thread_time *parent =
		is_new ? op_map_get(&off_cpu->threads, sideband->parent.tid) : NULL;
	struct op_thread_time *thread =
		op_off_cpu_thread(off_cpu, sideband->pid, sideband->tid,
	                          is_new ? OP_THREAD_EXITED : OP_THREAD_RUNNING, sideband->time);

	if (!thread)
		return;
	op_thread_time_confirm(thread, OP_THREAD_RUNNING);
	if (!is_new)
		op_thread_time_advance(&off_cpu->totals, thread, sideband->time);
	/*
	 * The moments before an exec are too few for a sample, and go with the new program. A
	 * thread that waited often keeps its pools for the sums that follow its exit.
	 */
	if (is_new || (sideband->kind == OP_SIDEBAND_EXEC ? thread->running.has_last
	                                                  : !thread->sites.count)) {
		op_thread_time_flush(&off_cpu->totals, thread, sideband->time, true);
		op_thread_time_clear(&off_cpu->totals, thread);
	}
	thread->pid = sideband->pid;
	thread->cpu = sideband->cpu;
	thread->cgroup = parent ? parent->cgroup : is_new ? 0 : thread->cgroup;
	thread->since = thread->began = MAX(sideband->time, off_cpu->start);
	thread->has_stack = false;
	thread->stack_read_at = 0;
	thread->draw = (struct op_wait_draw){ 0 };
	thread->why_no_stack = OP_CAUSE_NONE;
	/* A thread that calls exec takes over its exited leader's id. */
	thread->state = is_new                               ? OP_THREAD_RUNNABLE
	                : sideband->kind == OP_SIDEBAND_EXIT ? OP_THREAD_EXITED
	                                                     : OP_THREAD_RUNNING;
}

/* No further record will come under this id, unless the thread returns to the cgroup. */
static void lose_sight(struct op_off_cpu *off_cpu, uint32_t tid, const struct op_sideband *sideband)
{
	struct op_thread_time *thread = op_map_get(&off_cpu->threads, tid);

	if (!thread || thread->pid != sideband->pid || thread->state == OP_THREAD_EXITED)
		return;
	op_thread_time_advance(&off_cpu->totals, thread, sideband->time);
	op_off_cpu_forget(off_cpu, thread, sideband->time);
}

static void lose_all_but_leader(struct op_off_cpu *off_cpu, const struct op_sideband *sideband)
{
	const struct op_tasks *tasks = off_cpu->totals.recorder->tasks;

	for (uint32_t tid = op_tasks_next_tid(tasks, sideband->pid, 0), next; tid; tid = next) {
		next = op_tasks_next_tid(tasks, sideband->pid, tid);
		if (tid != sideband->pid)
			lose_sight(off_cpu, tid, sideband);
	}
}

void op_off_cpu_follow(struct op_off_cpu *off_cpu, const struct op_sideband *sideband)
{
	struct op_thread_time *thread;

	switch (sideband->kind) {
	case OP_SIDEBAND_SWITCH_OUT:
	case OP_SIDEBAND_PREEMPTED:
	case OP_SIDEBAND_SWITCH_IN:
		follow_switch(off_cpu, sideband);
		break;
	case OP_SIDEBAND_EARLIER_WAIT:
		if ((thread = op_map_get(&off_cpu->threads, sideband->tid)))
			op_thread_time_add_earlier_wait(&off_cpu->totals, thread, &sideband->wait);
		break;
	case OP_SIDEBAND_SUMMED_WAITS:
		if ((thread = op_map_get(&off_cpu->threads, sideband->tid)))
			op_thread_time_add_sum(&off_cpu->totals, thread, &sideband->sum);
		break;
	case OP_SIDEBAND_WOKEN:
		thread = op_map_get(&off_cpu->threads, sideband->tid);
		/* A snapshot that found it waiting for a CPU may have come after this. */
		if (thread && thread->is_presumed && sideband->time < thread->stack_read_at)
			thread->state = OP_THREAD_BLOCKED;
		if (thread && thread->state == OP_THREAD_BLOCKED)
			op_thread_time_enter(&off_cpu->totals, thread, OP_THREAD_RUNNABLE,
			                     sideband->time);
		break;
	case OP_SIDEBAND_COMM:
		if ((thread = op_map_get(&off_cpu->threads, sideband->tid)))
			op_thread_time_rename(&off_cpu->totals, thread, sideband->time);
		break;
	case OP_SIDEBAND_LEFT:
		if (!sideband->tid)
			lose_all_but_leader(off_cpu, sideband);
		lose_sight(off_cpu, sideband->tid ?: sideband->pid, sideband);
		break;
	case OP_SIDEBAND_EXEC:
		/* A thread that calls exec has no record of its old id's exit. */
		lose_all_but_leader(off_cpu, sideband);
		follow_life(off_cpu, sideband);
		break;
	case OP_MMAP:
		/* The exec of a privileged program is also reported as an exit. */
		thread = op_map_get(&off_cpu->threads, sideband->tid);
		if (thread && thread->state == OP_THREAD_EXITED)
			follow_life(off_cpu, sideband);
		break;
	case OP_SIDEBAND_FORK:
	case OP_SIDEBAND_EXIT:
		follow_life(off_cpu, sideband);
		break;
	default:
		break;
	}
}
