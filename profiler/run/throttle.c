#include "profiler/run/throttle.h"

#include <poll.h>

#include "base/thread.h"
#include "profiler/run/internal.h"

/* More than it takes to unwind and record a sample with a stack of ordinary depth. */
#define SAMPLE_ALLOWANCE_NS (20 * NS_PER_US)

struct op_cpu_share op_throttle_share(void)
{
	return (struct op_cpu_share){ .percent = 25, .burst_ns = NS_PER_SEC };
}

void op_throttle_charge(struct op_throttle *throttle, const uint64_t *received)
{
	const struct op_plan *plan = &throttle->run->plan;
	uint64_t samples = 0;

	if (!plan->cpu_share || plan->machine->recording)
		return;
	for (uint32_t cpu = 0; received && cpu < plan->machine->cpu_end; cpu++)
		samples += received[cpu];
	/* The count falls when samples turn out not to be the run's. */
	samples = MAX(samples, throttle->samples);

	const uint64_t clock_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID) + throttle->readers_ns;
	const uint64_t used_ns = clock_ns - throttle->charged_ns;
	const uint64_t allowed_ns = (samples - throttle->samples) * SAMPLE_ALLOWANCE_NS;

	op_cpu_share_charge(plan->cpu_share, op_now(), used_ns - MIN(used_ns, allowed_ns));
	throttle->charged_ns = clock_ns;
	throttle->samples = samples;
}

static bool is_told_to_stop(struct op_run *run)
{
	LOCKED(&run->results.lock);

	return run->commands.stop;
}

bool op_throttle_wait(struct op_throttle *throttle, uint64_t deadline)
{
	struct op_run *run = throttle->run;

	if (!run->plan.cpu_share)
		return true;
	deadline = MIN(deadline, op_cpu_share_ready_at(run->plan.cpu_share));
	for (uint64_t now; (now = op_now()) < deadline;) {
		throttle->waited = true;
		op_eventfd_clear(run->wake_fd);
		if (is_told_to_stop(run))
			return false;
		poll(&(struct pollfd){ run->wake_fd, POLLIN, 0 }, 1,
		     (int)MIN((deadline - now) / NS_PER_MS + 1, 1000));
	}
	return true;
}

bool op_throttle_start(struct op_throttle *throttle, struct op_run *run)
{
	*throttle = (struct op_throttle){ .run = run };
	if (!op_throttle_wait(throttle, UINT64_MAX))
		return false;
	throttle->waited = false;
	throttle->symbols_throttled = op_symbolizer_throttled(run->plan.symbolizer);
	return true;
}

bool op_throttle_was_felt(const struct op_throttle *throttle)
{
	return throttle->waited || op_symbolizer_throttled(throttle->run->plan.symbolizer) !=
	                                   throttle->symbols_throttled;
}
