#include "profiler/run/first_stacks.h"

#define PROCESS_WAIT_NS NS_PER_SEC
#define TOTAL_WAIT_NS (3 * NS_PER_SEC)

enum {
	IN_FLIGHT = 4,
};

struct op_snapshotter *op_first_stacks_open(const struct op_plan *plan)
{
	const struct op_snapshot_options options = {
		.regs_mask = plan->tasks.regs_mask,
		.max_bytes = plan->tasks.max_bytes / IN_FLIGHT,
		.cgroup = plan->cgroup,
	};

	return op_snapshotter_new(plan->symbolizer, &options);
}

/* Frees the snapshot. Returns false if it failed. */
static bool visit_snapshot(struct op_snapshot *snapshot, uint64_t deadline,
                           op_first_stack_visitor *visit, void *context)
{
	const bool done = snapshot &&
	                  op_snapshot_wait(snapshot, MIN(deadline, op_now() + PROCESS_WAIT_NS)) &&
	                  (snapshot->result == 0 || snapshot->result == -ESRCH);

	for (size_t i = 0; done && i < snapshot->threads.count; i++)
		visit(context, &snapshot->threads.items[i]);
	op_snapshot_free(snapshot);
	return done;
}

size_t op_first_stacks_read(struct op_snapshotter *snapshotter, struct op_tasks *tasks,
                            op_first_stack_visitor *visit, void *context)
{
	const uint64_t deadline = op_now() + TOTAL_WAIT_NS;
	struct op_snapshot *flying[IN_FLIGHT];
	size_t started = 0;
	size_t visited = 0;
	size_t failed = 0;
	uint32_t pid;

	for (size_t at = 0; (pid = op_tasks_next_pid(tasks, &at));) {
		if (started - visited == IN_FLIGHT)
			failed += !visit_snapshot(flying[visited++ % IN_FLIGHT], deadline, visit,
			                          context);
		flying[started++ % IN_FLIGHT] =
			op_now() < deadline
				? op_snapshot_start(snapshotter, tasks, pid, 0, OP_SNAPSHOT_MEMORY)
				: NULL;
	}
	while (visited < started)
		failed += !visit_snapshot(flying[visited++ % IN_FLIGHT], deadline, visit, context);
	return failed;
}

void op_first_stacks_read_one(struct op_snapshotter *snapshotter, struct op_tasks *tasks,
                              uint32_t pid, uint32_t tid, uint64_t deadline,
                              op_first_stack_visitor *visit, void *context)
{
	visit_snapshot(op_snapshot_start(snapshotter, tasks, pid, tid, OP_SNAPSHOT_MEMORY),
	               deadline, visit, context);
}

bool op_first_stack_lacks_jit_names(const struct op_recorder *recorder,
                                    const struct op_resolved_sample *resolved)
{
	const struct op_stack_store *store = recorder->results->store;
	const struct op_stack stack = op_stack_store_stack(store, resolved->buffered.stack);

	for (uint32_t i = 0; i < stack.count; i++) {
		const enum op_cause cause = op_stack_store_frame(store, stack.frames[i])->cause;

		if (cause == OP_CAUSE_JIT_LATE || cause == OP_CAUSE_JIT_UNPROVEN)
			return true;
	}
	return false;
}

bool op_first_stack_lacks_rules(const struct op_recorder *recorder,
                                const struct op_resolved_sample *resolved)
{
	const struct op_stack_store *store = recorder->results->store;
	const struct op_stack stack = op_stack_store_stack(store, resolved->buffered.stack);

	return op_stack_store_frame(store, stack.frames[stack.count - 1])->cause ==
	       OP_CAUSE_RULES_LATE;
}

uint64_t op_first_stack_of(struct op_snapshotter *snapshotter, struct op_recorder *recorder,
                           uint32_t pid, uint32_t tid, uint64_t deadline, bool may_wait,
                           struct op_resolved_sample *resolved)
{
	struct op_snapshot *snapshot =
		op_snapshot_start(snapshotter, recorder->tasks, pid, tid, OP_SNAPSHOT_MEMORY);
	uint64_t time = 0;

	if (snapshot && op_snapshot_wait(snapshot, deadline) && snapshot->threads.count == 1) {
		const struct op_snapshot_thread *thread = &snapshot->threads.items[0];
		struct op_sample sample = thread->sample;

		sample.counter = (uint8_t)recorder->plan->off_cpu_counter;
		sample.cgroup = thread->view.cgroup;
		sample.cpu = MIN(sample.cpu, recorder->plan->machine->cpu_end - 1);
		if (sample.pc && !thread->moved &&
		    op_recorder_resolve(recorder, &sample, may_wait, resolved) == 0)
			time = sample.time;
	}
	op_snapshot_free(snapshot);
	return time;
}
