#include "symbols/async.h"

#include "base/thread.h"

static void release(struct op_ref *ref)
{
	struct op_errand *errand = CONTAINER_OF(ref, struct op_errand, ref);

	errand->clear(errand);
	free(errand);
}

static void run(struct op_pool_job *job, bool cancelled)
{
	struct op_errand *errand = CONTAINER_OF(job, struct op_errand, job);
	struct op_symbols *symbols = errand->symbols;

	if (!cancelled && atomic_load(&errand->ref.owners) > 1)
		errand->work(errand);
	pthread_mutex_lock(&symbols->lock);
	errand->done = true;
	op_symbols_announce(symbols);
	pthread_mutex_unlock(&symbols->lock);
	op_errand_put(errand);
}

void op_errand_send(struct op_errand *errand, struct op_symbols *symbols, uint64_t lane)
{
	op_ref_init(&errand->ref, release);
	op_ref_get(&errand->ref);
	errand->job.run = run;
	errand->symbols = symbols;
	errand->asked = op_now();
	if (!op_pool_submit(symbols->pool, lane, &errand->job))
		run(&errand->job, true);
}

void op_errand_put(struct op_errand *errand)
{
	op_ref_put(&errand->ref);
}

bool op_errand_wait(struct op_errand *errand, uint64_t deadline)
{
	struct op_symbols *symbols = errand->symbols;
	LOCKED(&symbols->lock);

	while (!errand->done && op_cond_wait_until(&symbols->job_ended, &symbols->lock, deadline))
		continue;
	return errand->done;
}
