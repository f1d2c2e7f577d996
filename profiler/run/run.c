/* A run as other threads see it. */
#include <malloc.h>

#include "base/thread.h"
#include "profiler/run/internal.h"

static void release_run(struct op_ref *ref)
{
	struct op_run *run = CONTAINER_OF(ref, struct op_run, ref);

	op_results_close(&run->results);
	pthread_cond_destroy(&run->refresh_done);
	op_close(&run->wake_fd);
	free(run);
	/* Its tables lay among blocks that live on, so freeing them gave the system nothing. */
	malloc_trim(0);
}

int op_run_new(struct op_run **run, const struct op_machine *machine,
               const struct op_settings *settings, const struct op_limits *limits,
               struct op_tenant *tenant, struct op_error *err)
{
	struct op_run *made = calloc(1, sizeof(*made));

	if (!made)
		return op_fail_memory(err);
	op_ref_init(&made->ref, release_run);
	pthread_cond_init(&made->refresh_done, NULL);
	made->plan.machine = machine;
	made->plan.settings = *settings;
	made->plan.limits = *limits;
	made->plan.symbolizer = op_is_confined(limits) ? tenant->symbolizer : machine->symbolizer;
	made->plan.cpu_share = op_is_confined(limits) ? &tenant->cpu : NULL;
	made->plan.live.cgroup = -1;
	made->wake_fd = op_eventfd_new(err);

	const int result = op_results_open(&made->results, machine->cpu_end) ? made->wake_fd
	                                                                     : op_fail_memory(err);

	if (result < 0)
		op_run_put(made);
	else
		*run = made;
	return MIN(result, 0);
}

struct op_run *op_run_get(struct op_run *run)
{
	if (run)
		op_ref_get(&run->ref);
	return run;
}

void op_run_put(struct op_run *run)
{
	if (run)
		op_ref_put(&run->ref);
}

enum op_run_phase op_run_phase(struct op_run *run)
{
	return run->phase;
}

const struct op_error *op_run_failure(const struct op_run *run)
{
	return run->failure.code ? &run->failure : NULL;
}

struct op_results *op_run_results(struct op_run *run)
{
	return &run->results;
}

void op_run_stop(struct op_run *run, bool no_wait)
{
	LOCKED(&run->results.lock);

	run->commands.stop = true;
	run->commands.no_wait |= no_wait;
	op_eventfd_signal(run->wake_fd);
}

uint64_t op_run_flush(struct op_run *run, bool rotate)
{
	CLEANUP(op_interval_close) struct op_interval old = { 0 };
	LOCKED(&run->results.lock);

	run->commands.flush++;
	if (rotate)
		run->commands.rotation = run->commands.flush;
	if (run->phase == OP_PHASE_ENDED)
		op_run_flush_ended(run, &old);
	op_eventfd_signal(run->wake_fd);
	return run->commands.flush;
}

int op_run_flushed(struct op_run *run, uint64_t ticket)
{
	LOCKED(&run->results.lock);

	if (run->flushed < ticket)
		return -EINPROGRESS;
	return run->failed_flush >= ticket ? -ENOMEM : 0;
}

void op_run_refresh(struct op_run *run)
{
	const uint64_t deadline = op_now() + 2 * NS_PER_SEC;
	LOCKED(&run->results.lock);
	const uint64_t ticket = ++run->commands.refresh;

	op_eventfd_signal(run->wake_fd);
	while (run->phase == OP_PHASE_RUNNING && run->refreshed < ticket &&
	       op_cond_wait_until(&run->refresh_done, &run->results.lock, deadline))
		;
}

void op_run_flush_ended(struct op_run *run, struct op_interval *old)
{
	if (run->commands.rotation > run->flushed &&
	    !op_results_rotate(&run->results, UINT64_MAX, old))
		run->failed_flush = run->commands.flush;
	run->flushed = run->commands.flush;
}
