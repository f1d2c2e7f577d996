#include "profiler/run/plan.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "buffer/event_buffer.h"
#include "proc/task.h"
#include "profiler/confine.h"
#include "profiler/run/extras.h"
#include "profiler/settings/pids.h"
#include "profiler/settings/targets.h"
#include "report/format.h"
#include "runtimes/jit/kinds.h"
#include "unwind/native.h"

/* Allowed for each buffered sample. Larger sections fill the event buffer with fewer samples. */
#define SECTION_BYTES                                                                              \
	(sizeof(struct op_sections) + OP_SECTION_BYTES(sizeof(struct op_memory_access)) +          \
	 OP_SECTION_BYTES(OP_IBS_REGISTERS_MAX * sizeof(uint64_t)))
/* With backtrace_bytes at auto: of the stack, until more proves to be needed. */
#define FIRST_COPY_BYTES (16 << 10)
#define MAX_EXAMINED_PIDS 16U
#define PROFILE_BYTES (64 * MIB)
#define TASK_BYTES (256 * MIB)
#define MERGE_QUEUE_BYTES (64 * MIB)
#define MIN_RING_AND_MERGE_QUEUE_BYTES MIB

static int recorded_evsel(const struct op_machine *machine, uint32_t counter,
                          struct op_evsel *evsel, struct op_error *err)
{
	const struct op_recording_info *info = op_recording_info(machine->recording);

	if (counter >= info->evsel_count)
		return op_fail(err, ENOENT, "the recording has only %u event%s; enable no others",
		               info->evsel_count, info->evsel_count == 1 ? "" : "s");
	*evsel = info->evsels[counter];
	return 0;
}

int op_plan_evsel(const struct op_machine *machine, const struct op_config *config,
                  const struct op_limits *limits, uint32_t counter, struct op_evsel *evsel,
                  struct op_error *err)
{
	if (machine->recording)
		return recorded_evsel(machine, counter, evsel, err);

	const enum op_event_class class =
		counter < OP_NUMBERED_COUNTERS
			? op_pmu_classify(machine->pmu, config->counters[counter].event)
			: OP_EVENT_IBS;
	struct op_config adjusted = *config;
	int result = op_confine_class(limits, class, err);

	/* Tasks leave the CPU in the kernel, and their time away is summed from every switch. */
	if (class == OP_EVENT_OFF_CPU ||
	    (class == OP_EVENT_CLOCK && op_event_is_wall(config->counters[counter].event))) {
		adjusted.counters[counter].user = adjusted.system.enable_user = true;
		adjusted.counters[counter].kernel = machine->kernel_permitted;
		adjusted.system.enable_kernel = true;
		if (adjusted.counters[counter].count.kind == OP_COUNT_ONLY)
			adjusted.counters[counter].count.kind = OP_COUNT_AUTO;
	}
	if (counter < OP_NUMBERED_COUNTERS && op_is_confined(limits) &&
	    adjusted.counters[counter].branches) {
		adjusted.counters[counter].branches &= ~(uint64_t)PERF_SAMPLE_BRANCH_PLM_ALL;
		adjusted.counters[counter].branches |= PERF_SAMPLE_BRANCH_USER;
	}
	if (result < 0 || (result = op_pmu_evsel(machine->pmu, &adjusted, counter, evsel, err)) < 0)
		return result;
	return op_confine_evsel(limits, evsel, err);
}

/* The waits of wall are those of off-cpu, under the counter of its clock. */
static int add_switches(struct op_plan *plan, const struct op_evsel *clock, struct op_error *err)
{
	struct op_config config = plan->machine->defaults;

	if (!clock->user || clock->kernel != plan->machine->kernel_permitted)
		return op_fail(
			err, EINVAL,
			"wall adds up all of a thread's time; leave out :u and :k, and write 0 "
			"to kernel to hide the kernel's frames");
	snprintf(config.counters[clock->counter].event, OP_EVENT_NAME_MAX, "off-cpu");
	plan->wall = true;
	plan->live.switches = &plan->switches;
	return op_plan_evsel(plan->machine, &config, &plan->limits, clock->counter, &plan->switches,
	                     err);
}

static int add_off_cpu(struct op_plan *plan, const struct op_evsel *evsel, struct op_error *err)
{
	const uint32_t counter = evsel->counter;
	const struct op_config *config = &plan->settings.config;

	if (plan->off_cpu_counter != OP_COUNTERS)
		return op_fail(err, EINVAL, "counter %u has %s already; enable only one",
		               plan->off_cpu_counter, plan->wall ? "wall" : "off-cpu");
	if (!plan->settings.cpus.all)
		return op_fail(err, EINVAL,
		               "%s must see a task return, on whichever CPU; write all to cpus",
		               evsel->is_wall ? "wall" : "off-cpu");
	plan->off_cpu_counter = counter;
	if (config->counters[counter].count.kind == OP_COUNT_ONLY)
		plan->counts[counter] = config->counters[counter].count;
	if (!config->counters[counter].kernel || !config->system.enable_kernel)
		plan->kernel_hidden |= 1U << counter;
	return evsel->is_wall ? add_switches(plan, evsel, err) : 0;
}

static int add_counter(struct op_plan *plan, uint32_t counter, struct op_error *err)
{
	struct op_evsel *evsel = &plan->evsels[plan->live.evsel_count++];
	const int result = op_plan_evsel(plan->machine, &plan->settings.config, &plan->limits,
	                                 counter, evsel, err);

	if (result < 0)
		return result;
	plan->counters |= 1U << counter;
	plan->counts[counter] = evsel->count;
	plan->tasks.data_maps |= (evsel->attrs[0].attr.sample_type & PERF_SAMPLE_ADDR) != 0;
	if (op_is_confined(&plan->limits) && !plan->settings.pids.all && !op_evsel_samples(evsel))
		return op_fail(
			err, EINVAL,
			"a confined instance counts for its whole cgroup; write all to pids, or "
			"sample through count");
	if ((evsel->class == OP_EVENT_OFF_CPU || evsel->is_wall) && !plan->machine->recording)
		return add_off_cpu(plan, evsel, err);
	return 0;
}

static int plan_evsels(struct op_plan *plan, struct op_error *err)
{
	uint64_t rate = 0;
	int result;

	for (uint32_t counter = 0; counter < OP_COUNTERS; counter++) {
		if (!op_counter_is_enabled(&plan->settings.config, counter) ||
		    (result = add_counter(plan, counter, err)) == 0)
			continue;
		op_error_prefix(err, "%s%s", counter < OP_NUMBERED_COUNTERS ? "counter " : "",
		                op_counter_name(counter));
		return result;
	}
	if (!plan->counters)
		return op_fail(err, EINVAL, "no counter is enabled; write 1 to 0/enabled");
	if (plan->machine->recording)
		return 0;
	for (size_t i = 0; i < plan->live.evsel_count; i++)
		rate += op_evsel_known_rate(&plan->evsels[i]);
	result = op_pmu_check_run(plan->machine->pmu, plan->evsels, plan->live.evsel_count, err);
	if (result == 0)
		result = op_evsels_link_groups(plan->evsels, plan->live.evsel_count, err);
	return result < 0 ? result : op_confine_rate(&plan->limits, rate, err);
}

/* Without the tracepoint, the wait for a CPU that follows a wake-up counts as blocked. */
static void plan_wakeups(struct op_plan *plan)
{
	struct op_pmu *pmu = plan->machine->pmu;
	struct op_config config = plan->machine->defaults;

	/* It fires for the whole machine, and names tasks as the first pid namespace does. */
	if (op_is_confined(&plan->limits) || op_own_pid_namespace() != 0)
		return;
	const int offset = op_pmu_tracepoint_field(pmu, "sched/sched_wakeup", "pid");

	snprintf(config.counters[0].event, OP_EVENT_NAME_MAX, "sched:sched_wakeup");
	if (offset < 0 || op_pmu_evsel(pmu, &config, 0, &plan->wakeups, NULL) < 0)
		return;
	plan->live.wakeups = &plan->wakeups;
	plan->live.woken_offset = (uint32_t)offset;
}

static int refuse_empty(const char *file, struct op_error *err)
{
	return op_fail(err, EINVAL,
	               "%s reads none: it was emptied, or a value was refused; write "
	               "a target or all to it",
	               file);
}

static void plan_children(struct op_plan *plan)
{
	const enum op_children children = plan->settings.children;
	const struct op_pid *client = &plan->settings.pids.client;

	plan->live.child_filter =
		(struct op_child_filter){ children, plan->cgroup[0] ? op_pid_is_within : NULL,
		                          plan->cgroup };
	/* Started by its own target, opfs would wait for a run that it keeps going itself. */
	if (client->pid && op_pid_lives(client))
		plan->live.child_filter.client = client->pid;
	if (children != OP_CHILDREN_ALL)
		plan->tasks.children_since = children == OP_CHILDREN_NEW ? op_now() : UINT64_MAX;
}

static int plan_pids(struct op_plan *plan, struct op_error *err)
{
	const struct op_pids *pids = &plan->settings.pids;

	for (uint32_t i = 0; i < pids->count; i++)
		if (op_pid_lives(&pids->items[i]) &&
		    (!plan->cgroup[0] || op_pid_is_within(pids->items[i].pid, plan->cgroup)))
			plan->pids[plan->pid_count++] = pids->items[i].pid;
	if (!plan->pid_count)
		return op_fail(err, ESRCH, "pid %u%s has gone%s; write others to pids, or all",
		               pids->items[0].shown, pids->count > 1 ? ", like the rest," : "",
		               plan->cgroup[0] ? ", or is outside the cgroup" : "");
	plan->tasks.follow = true;
	plan_children(plan);
	/* Events on a task would follow it out of the cgroup. */
	if (!op_is_confined(&plan->limits)) {
		plan->live.pids = plan->pids;
		plan->live.pid_count = plan->pid_count;
	}
	return 0;
}

static int plan_targets(struct op_plan *plan, struct op_error *err)
{
	const struct op_settings *settings = &plan->settings;
	const char *top = plan->limits.cgroup;
	const char *below = strcmp(settings->cgroup.path, "/") == 0 ? "" : settings->cgroup.path;

	if (!settings->pids.all && !settings->pids.count)
		return refuse_empty("pids", err);
	if (!settings->cgroup.all && !settings->cgroup.path[0])
		return refuse_empty("cgroup", err);
	if (!settings->cpus.all && !op_cpuset_count(&settings->cpus.set))
		return refuse_empty("cpus", err);
	if (settings->start_on_exec && settings->pids.all)
		return op_fail(err, EINVAL,
		               "start_on_exec needs a process in pids; write one, or 0 "
		               "to start_on_exec");
	plan->live.cpus = settings->cpus.all ? NULL : &settings->cpus.set;
	plan->live.start_on_exec = settings->start_on_exec;
	if (*top || !settings->cgroup.all) {
		if ((plan->live.cgroup = op_target_open_cgroup(top, below, err)) < 0)
			return plan->live.cgroup;
		snprintf(plan->cgroup, sizeof(plan->cgroup), "%s%s", top,
		         *top || *below ? below : "/");
	}
	return settings->pids.all ? 0 : plan_pids(plan, err);
}

/* A recording is taken to have been made under the kernel's default limit on chains. */
static struct op_capture_limits capture_limits(const struct op_plan *plan)
{
	int64_t max_stack = PERF_MAX_STACK_DEPTH;

	if (plan->tasks.replay || !plan->live.depth)
		return (struct op_capture_limits){ .max_stack = PERF_MAX_STACK_DEPTH };
	op_read_number(AT_FDCWD, "/proc/sys/kernel/perf_event_max_stack", &max_stack);
	return (struct op_capture_limits){ plan->live.stack_bytes, (uint32_t)max_stack };
}

/*
 * A JIT runtime's interpreted methods are on its stack. BPF copies that for its samples alone, but
 * is not always to be had. So where a target is known to be one, the events copy it.
 */
static bool targets_jit_runtime(const struct op_plan *plan)
{
	if (plan->settings.runtime_frames == OP_RUNTIME_FRAMES_OFF || plan->machine->recording)
		return false;
	for (size_t i = 0; i < MIN(plan->pid_count, MAX_EXAMINED_PIDS); i++)
		if (op_jit_is_program(plan->pids[i]))
			return true;
	return false;
}

static int plan_stacks(struct op_plan *plan, struct op_error *err)
{
	const struct op_system_config *system = &plan->settings.config.system;
	const bool for_jit =
		(!system->backtrace_depth || system->backtrace_mode == OP_BACKTRACE_FP) &&
		targets_jit_runtime(plan);
	const enum op_backtrace_mode mode = for_jit ? OP_BACKTRACE_AUTO : system->backtrace_mode;
	const bool kernel_hidden = op_is_confined(&plan->limits) && !plan->limits.kernel;
	struct op_live_plan *live = &plan->live;

	if (kernel_hidden)
		plan->kernel_hidden = UINT32_MAX;
	live->depth = (uint32_t)system->backtrace_depth;
	live->stack_bytes = system->backtrace_bytes == OP_AUTO
	                            ? FIRST_COPY_BYTES
	                            : (uint32_t)(system->backtrace_bytes + 7) & ~7U;
	live->kernel_chain = !kernel_hidden && (live->depth || system->backtrace_spinlocks);
	live->skips_locks = system->backtrace_spinlocks;
	if (live->depth && mode != OP_BACKTRACE_FP)
		live->regs_mask = plan->machine->recording
		                          ? op_recording_info(plan->machine->recording)->regs_mask
		                          : op_unwind_regs_mask();
	if (live->depth && mode == OP_BACKTRACE_DWARF && !live->regs_mask)
		return op_fail(err, EOPNOTSUPP,
		               "there are no registers to unwind from here; write auto or fp to "
		               "backtrace_mode");
	live->adapts_copy =
		live->regs_mask && mode != OP_BACKTRACE_FP && system->backtrace_bytes == OP_AUTO;
	if (for_jit && !live->depth) {
		live->regs_mask = op_unwind_regs_mask();
		live->stack_bytes = OP_JIT_LEAF_BYTES;
	}
	live->walkers = plan->settings.runtime_frames != OP_RUNTIME_FRAMES_OFF;
	live->user_chain = live->depth && mode != OP_BACKTRACE_DWARF;
	plan->tasks.depth = live->depth;
	plan->tasks.runtime_frames =
		plan->tasks.replay ? OP_RUNTIME_FRAMES_OFF : plan->settings.runtime_frames;
	plan->tasks.regs_mask = live->regs_mask;
	plan->tasks.limits = capture_limits(plan);
	plan->tasks.use_chain = live->user_chain;
	plan->tasks.skip_spinlocks = system->backtrace_spinlocks && !kernel_hidden;
	return 0;
}

/*
 * A confined instance's max_memory is shared out: the event buffer; three profiles (this interval,
 * the last, and those that buffered samples keep); the tasks; four reports (two being made, one
 * kept, and those open); and what is left for rings and the merge queue.
 */
static int plan_memory(struct op_plan *plan, struct op_error *err)
{
	const struct op_settings *settings = &plan->settings;
	const bool confined = op_is_confined(&plan->limits);
	const size_t share = op_report_bytes(&plan->limits);

	plan->live.ring_samples =
		settings->cpu_buffer_size == OP_AUTO ? 0 : settings->cpu_buffer_size;
	plan->watershed = settings->buffer_watershed == OP_AUTO ? settings->buffer_size / 4
	                                                        : settings->buffer_watershed;
	if (settings->buffer_size && plan->watershed >= settings->buffer_size)
		return op_fail(err, EINVAL,
		               "buffer_watershed must be below buffer_size, %" PRIu64
		               "; lower it, or write auto",
		               settings->buffer_size);
	plan->profile_bytes = confined ? share : PROFILE_BYTES;
	if (settings->profile_memory != OP_AUTO)
		plan->profile_bytes = (size_t)settings->profile_memory;
	plan->buffer_bytes =
		op_event_buffer_bytes_for(settings->buffer_size,
	                                  confined ? 0 : SECTION_BYTES + op_extras_bytes(plan)) +
		plan->profile_bytes;
	plan->tasks.max_bytes = confined ? share : TASK_BYTES;
	plan->merge_queue_bytes = MERGE_QUEUE_BYTES;
	if (!confined)
		return 0;

	const uint64_t fixed = plan->buffer_bytes + 2 * plan->profile_bytes + 5 * share;
	const int result =
		op_confine_memory(&plan->limits, fixed + MIN_RING_AND_MERGE_QUEUE_BYTES, err);

	plan->live.max_ring_bytes = (size_t)(plan->limits.max_memory - fixed) / 4;
	plan->merge_queue_bytes = MIN(plan->live.max_ring_bytes * 2, MERGE_QUEUE_BYTES);
	return result;
}

int op_plan_make(struct op_plan *plan, struct op_error *err)
{
	int result;

	plan->live.evsels = plan->evsels;
	plan->off_cpu_counter = OP_COUNTERS;
	plan->tasks.replay = plan->machine->recording;
	if (plan->tasks.replay) {
		const struct op_recording_info *info = op_recording_info(plan->machine->recording);

		plan->tasks.saved_names = info->names;
		plan->tasks.recording_began = info->first_time;
		plan->tasks.recording_saved = info->modified;
	}
	plan->tasks.inner_ids = op_is_confined(&plan->limits);
	if ((result = plan_evsels(plan, err)) < 0 || (result = plan_targets(plan, err)) < 0 ||
	    (result = plan_stacks(plan, err)) < 0 || (result = plan_memory(plan, err)) < 0)
		return result;
	plan->tasks.data_maps &= !op_is_confined(&plan->limits);
	if (plan->off_cpu_counter != OP_COUNTERS)
		plan_wakeups(plan);
	return 0;
}

void op_plan_close(struct op_plan *plan)
{
	op_close(&plan->live.cgroup);
}
