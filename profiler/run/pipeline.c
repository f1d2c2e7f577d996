#include "profiler/run/pipeline.h"

#include "profiler/run/exec_gate.h"
#include "profiler/run/off_cpu.h"
#include "tasks/inspect.h"

/* How old a live sample may get while it waits for an index. */
#define MAX_WAIT_NS (5 * NS_PER_SEC)
/* A queue of MMAP records can take seconds, and a run is stopped or throttled between passes. */
#define LONGEST_PASS_NS (100 * NS_PER_MS)
/* The copy of the stack grows when it has cut so many stacks, and one in so many. */
#define MIN_CUT_COPIES 3
#define CUT_COPY_SHARE 200
/* Events are opened again to leave out the chain, which is not to happen at each fork. */
#define STEADY_NS NS_PER_SEC

static bool changes_processes(const struct op_sideband *sideband)
{
	return sideband->kind == OP_SIDEBAND_EXEC || sideband->kind == OP_SIDEBAND_LOST ||
	       ((sideband->kind == OP_SIDEBAND_FORK || sideband->kind == OP_SIDEBAND_EXIT) &&
	        sideband->pid == sideband->tid);
}

static void on_sideband(struct op_sink *sink, const struct op_sideband *sideband)
{
	struct op_pipeline *pipeline = CONTAINER_OF(sink, struct op_pipeline, sink);

	pipeline->changed_at = MAX(pipeline->changed_at, sideband->time);
	if (changes_processes(sideband))
		pipeline->regrouped_at = MAX(pipeline->regrouped_at, sideband->time);
	op_tasks_open_early(pipeline->recorder.tasks, sideband);
	if (sideband->kind == OP_SIDEBAND_EXEC &&
	    !op_source_has(pipeline->source, OP_SOURCE_TELLS_ARGUMENTS))
		op_recorder_see_exec(&pipeline->recorder, sideband);
}

/* The stages settle a departing task while it is known, or it would be read from outside. */
static void take_sideband(struct op_pipeline *pipeline, const struct op_sideband *sideband)
{
	const bool leaves = sideband->kind == OP_SIDEBAND_LEFT;

	if (leaves)
		op_stages_sideband(&pipeline->stages, sideband);
	if (!op_sideband_is_scheduling(sideband)) {
		op_tasks_apply(pipeline->recorder.tasks, sideband);
		op_stack_cache_clear(&pipeline->recorder.cache);
	}
	if (!leaves)
		op_stages_sideband(&pipeline->stages, sideband);
}

/* Every sample of the source passes here. Returns false if it has to wait for an index. */
static ALWAYS_INLINE bool take_sample(struct op_pipeline *pipeline, const struct op_sample *sample,
                                      bool may_wait)
{
	int result = op_stages_sample(&pipeline->stages, sample, may_wait);

	if (result == 0)
		result = op_recorder_add(&pipeline->recorder, sample, may_wait);
	if (result == 0)
		return true;
	/* The source counted it, but it is not one of the run's samples. */
	if (result == -ESRCH)
		pipeline->sink.received[sample->cpu]--;
	else if (result != -EAGAIN)
		op_recorder_add_loss(&pipeline->recorder, &(struct op_loss){ 1, sample->cpu });
	return result != -EAGAIN;
}

static bool take_from_fast_path(struct op_sink *sink, const struct op_sample *sample)
{
	return take_sample(CONTAINER_OF(sink, struct op_pipeline, sink), sample, true);
}

static bool list_processes(struct op_sink *sink, void (*visit)(void *context, uint32_t pid),
                           void *context)
{
	const struct op_tasks *tasks = CONTAINER_OF(sink, struct op_pipeline, sink)->recorder.tasks;
	size_t at = 0;

	for (uint32_t pid; (pid = op_tasks_next_pid(tasks, &at));)
		visit(context, pid);
	return !op_tasks_unfollowed(tasks) && !op_tasks_over_budget(tasks);
}

/* The stages that the plan calls for, in order. Returns false when out of memory. */
static bool add_stages(struct op_pipeline *pipeline)
{
	struct op_stages *stages = &pipeline->stages;
	struct op_recorder *recorder = &pipeline->recorder;
	const struct op_plan *plan = recorder->plan;

	if (plan->settings.start_on_exec &&
	    !op_exec_gate_append(stages, recorder, &pipeline->command))
		return false;
	if (plan->off_cpu_counter != OP_COUNTERS &&
	    !op_off_cpu_append(stages, recorder, &pipeline->sink))
		return false;
	return true;
}

int op_pipeline_new(struct op_pipeline **pipeline, const struct op_plan *plan,
                    struct op_results *results, struct op_source *source, struct op_error *err)
{
	const uint32_t cpus = plan->machine->cpu_end;
	const struct op_source_info *info = source->ops->info(source);
	struct op_pipeline *made = calloc(1, sizeof(*made));

	if (!made) {
		source->ops->free(source);
		return op_fail_memory(err);
	}
	/* A queue must take a whole ring while it still holds what is too recent to merge. */
	const size_t queue_bytes =
		MAX(plan->merge_queue_bytes / 2 / cpus, MAX(2 * info->ring_bytes, 256 * KIB));

	made->source = source;
	made->sink.on_sideband = on_sideband;
	made->sink.take = take_from_fast_path;
	made->sink.list_processes = list_processes;
	made->sink.merge_queue = op_merge_queue_new(cpus, queue_bytes);
	made->sink.received = calloc(cpus, sizeof(*made->sink.received));
	made->recorder.plan = plan;
	made->recorder.results = results;
	made->recorder.filters_cgroup = plan->cgroup[0] && info->outside_cgroup;

	int result =
		made->sink.merge_queue && made->sink.received
			? op_tasks_new(&made->recorder.tasks, plan->symbolizer, &plan->tasks, err)
			: op_fail_memory(err);

	if (result == 0 && op_extras_bytes(plan) &&
	    !(made->recorder.extras = op_extras_new(plan, results, made->recorder.tasks)))
		result = op_fail_memory(err);
	if (result == 0 && !add_stages(made))
		result = op_fail_memory(err);
	if (result < 0) {
		op_pipeline_free(made);
		return result;
	}
	made->sink.any_order = !plan->settings.buffer_size && !made->stages.needs_order;
	made->recorder.coalesces = made->sink.any_order;
	*pipeline = made;
	return 0;
}

void op_pipeline_free(struct op_pipeline *pipeline)
{
	if (!pipeline)
		return;
	pipeline->source->ops->free(pipeline->source);
	op_stages_free(&pipeline->stages);
	op_invocation_drop(&pipeline->command.invocation);
	op_extras_free(pipeline->recorder.extras);
	if (pipeline->recorder.tasks)
		op_tasks_free(pipeline->recorder.tasks);
	op_merge_queue_free(pipeline->sink.merge_queue);
	free(pipeline->sink.received);
	free(pipeline);
}

int op_pipeline_start(struct op_pipeline *pipeline, struct op_error *err)
{
	pipeline->started_at = op_now();
	const int result = pipeline->source->ops->start(pipeline->source, err);

	return result < 0 ? result : op_stages_start(&pipeline->stages, pipeline->started_at, err);
}

/*
 * A sample that waits for an index holds up the merge, and it and those behind it wait in the merge
 * queue. Unless the source can pause, they go on without the index when too many or too old.
 */
static bool can_wait(const struct op_pipeline *pipeline, const struct op_sample *sample,
                     uint64_t now)
{
	/*
	 * One wait's stack may stand for much time, so these go on waiting until a queue is full.
	 */
	const bool is_patient =
		pipeline->recorder.plan->off_cpu_counter != OP_COUNTERS && !pipeline->progress.more;

	return op_source_has(pipeline->source, OP_SOURCE_CAN_PAUSE) ||
	       (sample->time + MAX_WAIT_NS > now &&
	        (is_patient || !op_merge_queue_is_over_half_full(pipeline->sink.merge_queue)));
}

static void merge(struct op_pipeline *pipeline, uint64_t horizon, bool may_wait)
{
	struct op_merge_queue *merge_queue = pipeline->sink.merge_queue;
	const uint64_t now = op_now();
	const bool is_timed = may_wait && op_source_has(pipeline->source, OP_SOURCE_REAL_TIME);
	struct op_item item;

	pipeline->stalled = false;
	for (; op_merge_queue_peek(merge_queue, horizon, &item); op_merge_queue_pop(merge_queue)) {
		if (item.kind == OP_ITEM_SIDEBAND) {
			if (is_timed && op_now() > now + LONGEST_PASS_NS) {
				pipeline->progress.more = true;
				horizon = item.sideband.time - (item.sideband.time > 0);
				break;
			}
			take_sideband(pipeline, &item.sideband);
		} else if (item.kind == OP_ITEM_LOSS) {
			op_recorder_add_loss(&pipeline->recorder, &item.loss);
		} else if (!take_sample(pipeline, &item.sample,
		                        may_wait && can_wait(pipeline, &item.sample, now))) {
			pipeline->stalled = true;
			if (item.sample.time + MAX_WAIT_NS / 3 < now ||
			    op_merge_queue_has_backlog(merge_queue))
				op_symbolizer_hurry(pipeline->recorder.plan->symbolizer);
			horizon = item.sample.time - (item.sample.time > 0);
			break;
		}
	}
	op_recorder_flush(&pipeline->recorder);
	/* With a JIT runtime every sample waits, but only for its round. */
	if (pipeline->source->ops->hold && op_tasks_jit_readers(pipeline->recorder.tasks)->children)
		pipeline->source->ops->hold(pipeline->source, merge_queue);
	op_merge_queue_compact(merge_queue);
	pipeline->merged_to = MAX(pipeline->merged_to, horizon);
}

static void grow_copy_if_cut(struct op_pipeline *pipeline)
{
	const uint32_t cut = pipeline->recorder.copies_ended;
	struct op_source *source = pipeline->source;
	uint64_t samples = 0;

	if (cut < MIN_CUT_COPIES || !source->ops->grow_copy)
		return;
	for (uint32_t cpu = 0; cpu < pipeline->recorder.plan->machine->cpu_end; cpu++)
		samples += pipeline->sink.received[cpu];
	if (cut >= (samples - MIN(samples, pipeline->judged_samples)) / CUT_COPY_SHARE)
		source->ops->grow_copy(source);
	pipeline->judged_samples = samples;
	pipeline->recorder.copies_ended = 0;
}

static bool has_processes(const struct op_tasks *tasks, size_t count)
{
	size_t found = 0;

	for (size_t at = 0; found <= count && op_tasks_next_pid(tasks, &at);)
		found++;
	return found == count;
}

/*
 * The kernel's chain is a third of what a sample costs node, whose every frame is linked. It adds
 * nothing to a copy of the whole stack, but any other process may need it.
 */
static void omit_chain_if_needless(struct op_pipeline *pipeline)
{
	struct op_tasks *tasks = pipeline->recorder.tasks;
	struct op_source *source = pipeline->source;
	const uint64_t steady = MAX(pipeline->started_at, pipeline->regrouped_at) + STEADY_NS;
	const size_t chainless = op_jit_readers_chainless(op_tasks_jit_readers(tasks), steady);
	const bool omit = pipeline->recorder.plan->pid_count && pipeline->merged_to > steady &&
	                  chainless && has_processes(tasks, chainless);

	if (omit != pipeline->omits_user_chain && source->ops->omit_user_chain)
		source->ops->omit_user_chain(source, omit);
	pipeline->omits_user_chain = omit;
}

int op_pipeline_pass(struct op_pipeline *pipeline, uint64_t until, bool may_wait,
                     struct op_error *err)
{
	struct op_source *source = pipeline->source;

	op_recorder_flush(&pipeline->recorder);
	pipeline->sink.until = until;
	/* What a recording has in store need not be copied to wait behind a stalled sample. */
	const int result =
		pipeline->stalled && op_source_has(source, OP_SOURCE_CAN_PAUSE)
			? 0
			: source->ops->drain(source, &pipeline->sink, &pipeline->progress, err);

	/* After a failure, what has been queued is all that there will be. */
	if (result < 0)
		pipeline->progress = (struct op_progress){ .horizon = UINT64_MAX, .ended = true };
	merge(pipeline, result < 0 ? UINT64_MAX : MIN(pipeline->progress.horizon, until),
	      may_wait && result == 0);
	if (source->ops->release)
		source->ops->release(source);
	grow_copy_if_cut(pipeline);
	omit_chain_if_needless(pipeline);
	if (pipeline->merged_to != UINT64_MAX)
		op_tasks_expire(pipeline->recorder.tasks, pipeline->merged_to);
	return result;
}

void op_pipeline_settle(struct op_pipeline *pipeline, uint64_t time)
{
	op_stages_settle(&pipeline->stages, time);
	op_recorder_flush(&pipeline->recorder);
}

bool op_pipeline_rotate(struct op_pipeline *pipeline, uint64_t time)
{
	struct op_results *results = pipeline->recorder.results;
	struct op_stack_store *old = results->store;
	CLEANUP(op_interval_close) struct op_interval replaced = { 0 };

	op_ref_get(op_stack_store_ref(old));
	pthread_mutex_lock(&results->lock);
	const bool rotated = op_results_rotate(results, time, &replaced);

	pthread_mutex_unlock(&results->lock);
	if (rotated) {
		op_recorder_forget(&pipeline->recorder);
		op_tasks_renew_invocations(pipeline->recorder.tasks);
		op_stages_rotate(&pipeline->stages, old);
	}
	op_ref_put(op_stack_store_ref(old));
	return rotated;
}
