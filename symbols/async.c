#include "symbols/async.h"

#include "base/thread.h"

static void release(struct op_ref *ref)
{
	struct op_async *async = CONTAINER_OF(ref, struct op_async, ref);

	async->clear(async);
	free(async);
}

static void run(struct op_work *job, bool cancelled)
{
	struct op_async *async = CONTAINER_OF(job, struct op_async, job);
	struct op_symbolizer *symbolizer = async->symbolizer;

	if (!cancelled && atomic_load(&async->ref.owners) > 1)
		async->work(async);
	pthread_mutex_lock(&symbolizer->lock);
	async->done = true;
	op_symbolizer_announce(symbolizer);
	pthread_mutex_unlock(&symbolizer->lock);
	op_async_put(async);
}

void op_async_send(struct op_async *async, struct op_symbolizer *symbolizer, uint64_t queue)
{
	op_ref_init(&async->ref, release);
	op_ref_get(&async->ref);
	async->job.run = run;
	async->symbolizer = symbolizer;
	async->queued_at = op_now();
	if (!op_workqueue_submit(symbolizer->workqueue, queue, &async->job))
		run(&async->job, true);
}

void op_async_put(struct op_async *async)
{
	op_ref_put(&async->ref);
}

bool op_async_wait(struct op_async *async, uint64_t deadline)
{
	struct op_symbolizer *symbolizer = async->symbolizer;
	LOCKED(&symbolizer->lock);

	while (!async->done &&
	       op_cond_wait_until(&symbolizer->job_ended, &symbolizer->lock, deadline))
		continue;
	return async->done;
}

void op_symbolizer_announce(struct op_symbolizer *symbolizer)
{
	pthread_cond_broadcast(&symbolizer->job_ended);
	for (struct op_listener *listener = LIST_FIRST(&symbolizer->listeners); listener;
	     listener = LIST_NEXT(listener, link))
		if (atomic_exchange(&listener->armed, false))
			op_eventfd_signal(listener->wake_fd);
}
