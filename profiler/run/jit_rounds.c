#include "profiler/run/jit_rounds.h"

void op_jit_round_collect(struct op_pipeline *pipeline)
{
	op_jit_readers_collect(op_tasks_jit_readers(pipeline->recorder.tasks), pipeline->merged_to);
}

static void look_ahead(void *context, const struct op_sample *sample)
{
	struct op_recorder *recorder = context;

	op_tasks_look_ahead(recorder->tasks, sample, &recorder->trace);
}

/*
 * It also asks while the oldest sample waits for an index, so that the others' code is read early.
 */
uint64_t op_jit_round_ask(struct op_pipeline *pipeline)
{
	struct op_jit_readers *readers = op_tasks_jit_readers(pipeline->recorder.tasks);
	const struct op_merge_queue *queue = pipeline->sink.merge_queue;
	const uint64_t waiting = pipeline->stalled ? op_merge_queue_oldest(queue) : 0;

	if (op_jit_readers_begin_round(readers, waiting)) {
		op_merge_queue_visit(queue, readers->looked_to, look_ahead, &pipeline->recorder);
		op_jit_readers_send(readers, pipeline->progress.horizon);
	}
	const uint64_t readers_due = op_jit_readers_due(readers, waiting);
	const uint64_t maps_due = op_tasks_perf_maps_due(pipeline->recorder.tasks, op_now());

	return MIN(readers_due, maps_due);
}
