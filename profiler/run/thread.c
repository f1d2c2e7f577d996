/* A run's thread: sets up a source, drains it until the run ends, and tears it down. */
#include <poll.h>
#include <sys/resource.h>

#include "base/thread.h"
#include "profiler/confine.h"
#include "profiler/run/internal.h"
#include "profiler/run/jit_rounds.h"
#include "profiler/run/open.h"
#include "profiler/run/rate_limit.h"
#include "profiler/run/stats.h"
#include "profiler/run/throttle.h"
#include "tasks/interpreters.h"

/* With the time that a record may be in flight, a sample reaches its reader within 100 ms. */
#define TICK_NS (80 * NS_PER_MS)
/* Where samples can wait, ticks grow this long while tasks and mappings stay as they are. */
#define LONGEST_TICK_NS (500 * NS_PER_MS)
/* A storm of forks wakes us no more often than this. */
#define PACE_NS (400 * NS_PER_US)
/* The merge is 5 ms behind the clock. */
#define FIRST_TICK_NS (7 * NS_PER_MS)
#define FLUSH_POLL_NS (2 * NS_PER_MS)
#define DRAINING_NICENESS (-10)

/* What only the run's thread sees. */
struct drainer {
	struct op_run *run;
	struct op_pipeline *pipeline;
	struct op_stats_collector collector;
	struct op_throttle throttle;
	struct op_rate_limit rate_limit;
	struct op_run_commands flushing; /* as they stood when the flush under way began */
	uint64_t flush_time;             /* 0 if none is */
	uint64_t stopped_at;
	uint64_t woke_reader_at;
	uint64_t jit_due; /* when the readers of JIT code want the next pass */
	bool calm;        /* the last wait was long, or lasted to its deadline */
};

static void set_phase(struct op_run *run, enum op_run_phase phase)
{
	run->phase = phase;
	pthread_cond_broadcast(&run->refresh_done);
	op_eventfd_signal(run->plan.machine->wake_fd);
}

/* Nobody reads the results before the run has started. */
static int set_up(struct drainer *drainer, struct op_error *err)
{
	struct op_run *run = drainer->run;
	struct op_results *results = &run->results;
	struct op_plan *plan = &run->plan;
	int result;

	if (!op_throttle_start(&drainer->throttle, run))
		return op_fail(err, ECANCELED, "the run was stopped while it waited to start");
	plan->tasks.wake_fd = run->wake_fd;
	if ((result = op_plan_make(plan, err)) < 0 ||
	    (result = op_run_open_pipeline(&drainer->pipeline, plan, results, err)) < 0)
		return result;
	results->buffer = (struct op_event_buffer){ plan->settings.buffer_size, plan->buffer_bytes,
		                                    plan->settings.buffer_overwrite };
	results->profile_bytes = plan->profile_bytes;
	op_stats_open(&drainer->collector, drainer->pipeline, &results->current.stats);
	if (plan->settings.start_on_exec && op_plan_has_samples(plan))
		op_interpreters_expect(drainer->pipeline->recorder.tasks, plan->pids[0],
		                       results->current.stats.command);
	if (!op_results_rotate(results, 0, NULL))
		return op_fail_memory(err);
	if ((result = op_pipeline_start(drainer->pipeline, err)) < 0)
		return result;
	const uint64_t now = op_now();

	drainer->woke_reader_at = now;
	drainer->rate_limit =
		(struct op_rate_limit){ &plan->limits, drainer->pipeline->source, now };
	op_stats_update(&drainer->collector, now, NULL);
	return 0;
}

static void stop(struct drainer *drainer)
{
	if (drainer->stopped_at)
		return;
	op_stats_stop(&drainer->collector);
	drainer->pipeline->source->ops->stop(drainer->pipeline->source);
	drainer->stopped_at = op_now();
}

static void update_stats(struct drainer *drainer)
{
	const struct op_error *failure = &drainer->run->failure;

	drainer->collector.throttled = op_throttle_was_felt(&drainer->throttle);
	op_stats_update(&drainer->collector, drainer->stopped_at ? drainer->stopped_at : op_now(),
	                failure->code ? failure : NULL);
}

/* Stops a confined run whose targets have gone, or whose events come too fast. */
static void enforce_limits(struct drainer *drainer, uint64_t began)
{
	const struct op_plan *plan = &drainer->run->plan;

	if (!op_is_confined(&plan->limits) || drainer->stopped_at)
		return;
	if (plan->pid_count && !op_tasks_alive(drainer->pipeline->recorder.tasks))
		stop(drainer);
	if (op_rate_limit_check(&drainer->rate_limit, began, &drainer->run->failure) < 0)
		stop(drainer);
}

static void flush(struct drainer *drainer)
{
	struct op_run *run = drainer->run;
	struct op_pipeline *pipeline = drainer->pipeline;
	bool succeeded = true;

	if (drainer->flushing.rotation > run->flushed) {
		op_pipeline_settle(pipeline, pipeline->merged_to);
		update_stats(drainer);
		succeeded = op_pipeline_rotate(pipeline, pipeline->merged_to);
	}
	drainer->flush_time = 0;

	LOCKED(&run->results.lock);

	run->flushed = drainer->flushing.flush;
	if (!succeeded)
		run->failed_flush = run->flushed;
	run->results.ready = true;
	op_eventfd_signal(run->plan.machine->wake_fd);
	op_eventfd_signal(run->wake_fd); /* more may have been asked for meanwhile */
}

/* The last round of JIT readers before a tick stands in for it, which saves a wake-up. */
static bool is_tick(const struct drainer *drainer, uint64_t now)
{
	const uint64_t due = drainer->woke_reader_at + TICK_NS;

	return now >= due || (drainer->jit_due > due && drainer->jit_due < now + TICK_NS);
}

static void wake_readers(struct drainer *drainer, const struct op_run_commands *commands,
                         uint64_t now)
{
	struct op_run *run = drainer->run;
	struct op_results *results = &run->results;
	const struct op_event_buffer *buffer = &results->buffer;

	if (commands->refresh != run->refreshed)
		update_stats(drainer);

	LOCKED(&results->lock);

	run->refreshed = commands->refresh;
	pthread_cond_broadcast(&run->refresh_done);
	if (is_tick(drainer, now)) {
		drainer->woke_reader_at = now;
		/* Without a buffer, a reader only waits for the end. */
		results->ready |= buffer->capacity && buffer->announced < buffer->next_number;
	}
	results->ready |=
		buffer->buffered && buffer->capacity - buffer->buffered <= run->plan.watershed;
	if (results->ready && results->reader_waiting) {
		results->reader_waiting = false;
		op_eventfd_signal(run->plan.machine->wake_fd);
	}
}

/* Returns whether the deadline came first. */
static bool poll_until(struct pollfd *fds, nfds_t count, uint64_t deadline)
{
	const uint64_t now = op_now();
	const uint64_t left = deadline - MIN(deadline, now);
	const struct timespec timeout = { (time_t)(left / NS_PER_SEC), (long)(left % NS_PER_SEC) };

	return ppoll(fds, count, &timeout, NULL) == 0;
}

/*
 * The files of a process older than the run are pinned only at its first sample, and may soon be
 * gone. And a run that only counts gets no EXIT record of its target.
 */
static bool samples_can_wait(const struct op_plan *plan)
{
	return !plan->settings.buffer_size && !op_is_confined(&plan->limits) &&
	       plan->settings.start_on_exec && plan->pid_count == 1 && op_plan_has_samples(plan);
}

/* A side-band record may precede a target's exit, or a sample of a short-lived process. */
static uint64_t next_tick(const struct drainer *drainer, uint64_t began)
{
	const struct op_pipeline *pipeline = drainer->pipeline;
	const uint64_t quiet = began - MIN(began, MAX(pipeline->started_at, pipeline->changed_at));
	const struct op_plan *plan = &drainer->run->plan;

	/* A program's first stacks tell whether more must be copied. */
	if (plan->pid_count && plan->tasks.depth && quiet < TICK_NS / 4 && !pipeline->stalled)
		return MIN(began + MAX(quiet, FIRST_TICK_NS), drainer->jit_due);
	if (!samples_can_wait(plan) || pipeline->stalled || quiet < TICK_NS ||
	    op_tasks_jit_readers(pipeline->recorder.tasks)->count)
		return MIN(drainer->woke_reader_at + TICK_NS, drainer->jit_due);
	return MIN(began + MIN(quiet, LONGEST_TICK_NS), drainer->jit_due);
}

static void wait_for_work(struct drainer *drainer, uint64_t began, uint64_t end)
{
	const struct op_pipeline *pipeline = drainer->pipeline;
	struct pollfd fds[] = { { drainer->run->wake_fd, POLLIN, 0 },
		                { pipeline->source->fd, POLLIN, 0 } };
	const bool can_pause = op_source_has(pipeline->source, OP_SOURCE_CAN_PAUSE);
	uint64_t deadline =
		MIN(MIN(next_tick(drainer, began), end), pipeline->progress.due ?: UINT64_MAX);

	if (!pipeline->stalled && (can_pause || drainer->stopped_at))
		return;
	if (drainer->flush_time && !pipeline->stalled)
		deadline = MIN(deadline, began + FLUSH_POLL_NS);
	const bool waits =
		can_pause || !(pipeline->progress.more || pipeline->progress.unannounced);

	/* The pause is a wake-up of its own, which only a storm needs. */
	if (!(drainer->calm && waits && deadline > began + PACE_NS) && op_now() < began + PACE_NS)
		poll_until(fds, 1, began + PACE_NS);
	drainer->calm = waits && (poll_until(fds, ARRAY_SIZE(fds), deadline) ||
	                          op_now() > began + 2 * PACE_NS);
}

/* Only this thread writes `flushed` and `refreshed` while it drains, so it reads them unlocked. */
static void drain(struct drainer *drainer)
{
	struct op_run *run = drainer->run;
	struct op_pipeline *pipeline = drainer->pipeline;
	const uint64_t duration = run->plan.settings.duration_ns;
	const uint64_t end = duration ? pipeline->started_at + duration : UINT64_MAX;

	for (;;) {
		op_eventfd_clear(run->wake_fd);
		pthread_mutex_lock(&run->results.lock);
		const struct op_run_commands commands = run->commands;

		pthread_mutex_unlock(&run->results.lock);
		const uint64_t now = op_now();

		if (commands.stop || now >= end)
			stop(drainer);
		/* The end of a run, or of a recording, answers what is asked for meanwhile. */
		if (!drainer->flush_time && commands.flush != run->flushed &&
		    !drainer->stopped_at && op_source_has(pipeline->source, OP_SOURCE_REAL_TIME)) {
			drainer->flushing = commands;
			drainer->flush_time = now;
		}
		op_jit_round_collect(pipeline);
		op_pipeline_pass(pipeline, drainer->flush_time ? drainer->flush_time : UINT64_MAX,
		                 !commands.no_wait, &run->failure);
		drainer->jit_due = op_jit_round_ask(pipeline);
		if (pipeline->progress.ended)
			stop(drainer);
		if ((pipeline->progress.ended && pipeline->merged_to == UINT64_MAX) ||
		    (commands.no_wait && op_source_has(pipeline->source, OP_SOURCE_CAN_PAUSE)))
			return;
		if (pipeline->stages.first && !drainer->stopped_at) {
			op_stages_catch_up(&pipeline->stages, pipeline->merged_to,
			                   commands.refresh != run->refreshed);
			op_recorder_flush(&pipeline->recorder);
		}
		if (drainer->flush_time && pipeline->merged_to >= drainer->flush_time)
			flush(drainer);
		if (run->plan.settings.rotate_when_full && commands.rotation <= run->flushed &&
		    op_stack_store_bytes(run->results.store) > run->plan.profile_bytes / 4)
			op_run_flush(run, true);
		enforce_limits(drainer, now);
		wake_readers(drainer, &commands, now);
		wait_for_work(drainer, now, drainer->stopped_at ? UINT64_MAX : end);
		drainer->throttle.readers_ns =
			op_tasks_jit_readers(pipeline->recorder.tasks)->cpu_ns;
		op_throttle_charge(&drainer->throttle, pipeline->sink.received);
		if (!drainer->stopped_at)
			op_throttle_wait(&drainer->throttle, end);
	}
}

static void finish_stats(struct drainer *drainer)
{
	struct op_results *results = &drainer->run->results;

	stop(drainer);
	op_pipeline_settle(drainer->pipeline, drainer->stopped_at);
	update_stats(drainer);

	LOCKED(&results->lock);

	/* From here on the source's own count stands, so that a sample mislaid on the way shows. */
	results->current.stats.received = 0;
	for (uint32_t cpu = 0; cpu < drainer->run->plan.machine->cpu_end; cpu++) {
		results->cpus[cpu].received = drainer->pipeline->sink.received[cpu];
		results->current.stats.received += results->cpus[cpu].received;
	}
}

static void *run_thread(void *argument)
{
	struct op_run *run = argument;
	struct drainer drainer = { .run = run };
	CLEANUP(op_interval_close) struct op_interval old = { 0 };
	struct op_error err = { 0 };

	op_thread_name("drain");
	const bool started = set_up(&drainer, &err) == 0;

	if (started) {
		pthread_mutex_lock(&run->results.lock);
		set_phase(run, OP_PHASE_RUNNING);
		pthread_mutex_unlock(&run->results.lock);
		/* Where that is permitted, a busy machine does not keep us from the rings. */
		if (!op_source_has(drainer.pipeline->source, OP_SOURCE_CAN_PAUSE) &&
		    !op_is_confined(&run->plan.limits))
			setpriority(PRIO_PROCESS, (id_t)gettid(), DRAINING_NICENESS);
		drain(&drainer);
		finish_stats(&drainer);
	} else {
		run->failure = err;
	}
	op_pipeline_free(drainer.pipeline);
	op_plan_close(&run->plan);
	op_throttle_charge(&drainer.throttle, NULL);

	LOCKED(&run->results.lock);

	run->results.current.stats.state = OP_RUN_ENDED;
	if (started)
		op_run_flush_ended(run, &old);
	set_phase(run, started ? OP_PHASE_ENDED : OP_PHASE_FAILED);
	return NULL;
}

int op_run_start(struct op_run **run, const struct op_machine *machine,
                 const struct op_settings *settings, const struct op_limits *limits,
                 struct op_tenant *tenant, struct op_error *err)
{
	struct op_run *made;
	int result = op_run_new(&made, machine, settings, limits, tenant, err);

	if (result < 0)
		return result;
	result = op_thread_start(&made->thread, run_thread, made, err);
	if (result < 0)
		op_run_put(made);
	else
		*run = made;
	return result;
}

void op_run_join(struct op_run *run)
{
	pthread_join(run->thread, NULL);
}
