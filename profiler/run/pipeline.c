#include "profiler/run/pipeline.h"

/* How old a live sample may get while it waits for an index. */
#define PATIENCE_NS (5 * NS_PER_SEC)

static void notice(struct op_sink *sink, const struct op_change *change)
{
	struct op_pipeline *pipeline = CONTAINER_OF(sink, struct op_pipeline, sink);

	pipeline->changed_at = MAX(pipeline->changed_at, change->time);
	op_tasks_notice(pipeline->recorder.tasks, change);
}

static bool take_at_once(struct op_sink *sink, const struct op_sample *sample);

int op_pipeline_new(struct op_pipeline **pipeline, const struct op_plan *plan,
                    struct op_ledger *ledger, struct op_source *source, size_t ring_bytes,
                    struct op_error *err)
{
	const uint32_t cpus = plan->machine->cpu_end;
	struct op_pipeline *made = calloc(1, sizeof(*made));

	if (!made) {
		source->ops->free(source);
		return op_fail_memory(err);
	}
	/* A queue must take a whole ring while it still holds what is too recent to merge. */
	const size_t queue_bytes =
		MAX(plan->staging_bytes / 2 / cpus, MAX(2 * ring_bytes, 256 * KIB));

	made->source = source;
	made->sink.notice = notice;
	made->sink.take = take_at_once;
	made->sink.any_order = !plan->settings.buffer_size && plan->off_cpu_slot == OP_SLOTS;
	made->sink.staging = op_staging_new(cpus, queue_bytes);
	made->sink.received = calloc(cpus, sizeof(*made->sink.received));
	made->recorder.plan = plan;
	made->recorder.ledger = ledger;
	made->off_cpu.recorder = &made->recorder;
	made->off_cpu.received = made->sink.received;
	made->awaits_exec = plan->settings.start_on_exec;

	const int result =
		made->sink.staging && made->sink.received
			? op_tasks_new(&made->recorder.tasks, plan->symbols, &plan->tasks, err)
			: op_fail_memory(err);

	if (result < 0)
		op_pipeline_free(made);
	else
		*pipeline = made;
	return result;
}

void op_pipeline_free(struct op_pipeline *pipeline)
{
	if (!pipeline)
		return;
	pipeline->source->ops->free(pipeline->source);
	op_off_cpu_free(&pipeline->off_cpu);
	if (pipeline->recorder.tasks)
		op_tasks_free(pipeline->recorder.tasks);
	op_staging_free(pipeline->sink.staging);
	free(pipeline->sink.received);
	free(pipeline);
}

int op_pipeline_start(struct op_pipeline *pipeline, struct op_error *err)
{
	pipeline->started_at = op_now();
	const int result = pipeline->source->ops->start(pipeline->source, err);

	if (result < 0 || pipeline->awaits_exec ||
	    pipeline->recorder.plan->off_cpu_slot == OP_SLOTS)
		return result;
	return op_off_cpu_start(&pipeline->off_cpu, pipeline->started_at, err);
}

static void take_change(struct op_pipeline *pipeline, const struct op_change *change)
{
	if (!op_change_is_scheduling(change)) {
		op_tasks_apply(pipeline->recorder.tasks, change);
		op_recent_clear(&pipeline->recorder.recent);
	}
	if (pipeline->awaits_exec && change->kind == OP_CHANGE_EXEC)
		pipeline->awaits_exec = !op_tasks_follows(pipeline->recorder.tasks, change->pid);
	if (!pipeline->awaits_exec && pipeline->recorder.plan->off_cpu_slot != OP_SLOTS)
		op_off_cpu_apply(&pipeline->off_cpu, change);
}

/* Gives -ESRCH for one that is not kept, and otherwise fails as op_recorder_describe does. */
static int record_sample(struct op_pipeline *pipeline, const struct op_sample *sample,
                         bool may_wait)
{
	struct op_recorder *recorder = &pipeline->recorder;
	struct op_described *described = op_recorder_next(recorder);

	if (sample->slot == recorder->plan->off_cpu_slot)
		return op_off_cpu_leave(&pipeline->off_cpu, sample, may_wait) ?: -ESRCH;
	const int result = op_recorder_describe(recorder, sample, may_wait, described);

	if (result < 0)
		return result;
	op_recorder_add(recorder, described, sample);
	return 0;
}

/* False if it has to wait. */
static inline bool take_sample(struct op_pipeline *pipeline, const struct op_sample *sample,
                               bool may_wait)
{
	int result = -ESRCH;

	if (!pipeline->awaits_exec)
		result = pipeline->sink.any_order
		                 ? op_recorder_sum(&pipeline->recorder, sample, may_wait)
		                 : record_sample(pipeline, sample, may_wait);
	/* The source counted it, but it is not one of the run's samples. */
	if (result == -ESRCH)
		pipeline->sink.received[sample->cpu]--;
	else if (result < 0 && result != -EAGAIN)
		op_recorder_add_loss(&pipeline->recorder, &(struct op_loss){ 1, sample->cpu });
	return result != -EAGAIN;
}

static bool take_at_once(struct op_sink *sink, const struct op_sample *sample)
{
	return take_sample(CONTAINER_OF(sink, struct op_pipeline, sink), sample, true);
}

/*
 * A sample that waits for an index holds up the merge, and staging is the queue in which it and
 * those behind it wait. A live source cannot be held back, so they go on as they are when they get
 * too many or too old; a recording can.
 */
static void merge(struct op_pipeline *pipeline, uint64_t horizon, bool patient)
{
	struct op_staging *staging = pipeline->sink.staging;
	const bool replay = pipeline->recorder.plan->tasks.replay;
	const uint64_t now = op_now();
	struct op_item item;

	pipeline->stalled = false;
	for (; op_staging_peek(staging, horizon, &item); op_staging_pop(staging)) {
		if (item.kind == OP_ITEM_CHANGE) {
			take_change(pipeline, &item.change);
		} else if (item.kind == OP_ITEM_LOSS) {
			op_recorder_add_loss(&pipeline->recorder, &item.loss);
		} else if (!take_sample(pipeline, &item.sample,
		                        patient &&
		                                (replay || (item.sample.time + PATIENCE_NS > now &&
		                                            !op_staging_is_crowded(staging))))) {
			pipeline->stalled = true;
			horizon = item.sample.time - (item.sample.time > 0);
			break;
		}
	}
	op_recorder_flush(&pipeline->recorder);
	op_staging_tidy(staging);
	pipeline->merged_to = MAX(pipeline->merged_to, horizon);
}

int op_pipeline_pass(struct op_pipeline *pipeline, uint64_t until, bool patient,
                     struct op_error *err)
{
	struct op_source *source = pipeline->source;

	op_recorder_flush(&pipeline->recorder);
	pipeline->sink.until = until;
	const int result = source->ops->drain(source, &pipeline->sink, &pipeline->progress, err);

	/* After a failure, what has been staged is all that there will be. */
	if (result < 0)
		pipeline->progress = (struct op_progress){ .horizon = UINT64_MAX, .ended = true };
	merge(pipeline, result < 0 ? UINT64_MAX : MIN(pipeline->progress.horizon, until),
	      patient && result == 0);
	if (source->ops->release)
		source->ops->release(source);
	if (pipeline->merged_to != UINT64_MAX)
		op_tasks_expire(pipeline->recorder.tasks, pipeline->merged_to);
	return result;
}

void op_pipeline_settle(struct op_pipeline *pipeline, uint64_t time)
{
	op_off_cpu_settle(&pipeline->off_cpu, time);
	op_recorder_flush(&pipeline->recorder);
}

bool op_pipeline_rotate(struct op_pipeline *pipeline, uint64_t time)
{
	struct op_ledger *ledger = pipeline->recorder.ledger;
	struct op_catalog *old = ledger->catalog;
	CLEANUP(op_interval_close) struct op_interval replaced = { 0 };

	op_ref_get(op_catalog_ref(old));
	pthread_mutex_lock(&ledger->lock);
	const bool rotated = op_ledger_rotate(ledger, time, &replaced);

	pthread_mutex_unlock(&ledger->lock);
	if (rotated) {
		op_recorder_forget(&pipeline->recorder);
		op_off_cpu_carry(&pipeline->off_cpu, old);
	}
	op_ref_put(op_catalog_ref(old));
	return rotated;
}
