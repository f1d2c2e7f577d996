#include "profiler/run/stats.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "profiler/confine.h"

static const struct {
	enum op_live_caveat caveat;
	const char *sentence;
} caveats[] = {
	{ OP_LIVE_UNSETTLED,
	  "Threads kept appearing while the run started, and some of them may be "
	  "missing; profile their cgroup instead." },
	{ OP_LIVE_CHILD_DENIED, "Some of the targets' children may not be profiled by this user, "
	                        "and are left out; mount as root." },
	{ OP_LIVE_MEMBERS_ENTERED, "Tasks entered the cgroup during the run, and uprobes missed "
	                           "their first calls; start the run after they have entered." },
	{ OP_LIVE_MEMBERS_UNKNOWN, "Not every task of the cgroup could be followed, so uprobes may "
	                           "have missed calls; write its processes to pids." },
	{ OP_LIVE_UPROBE_EVERYWHERE, "This kernel cannot keep a uprobe to the targets, so it slows "
	                             "every process that calls the function; Linux 6.12 can." },
	{ OP_LIVE_CPU_MISSED, "A CPU came online and could not be set up, so its samples may be "
	                      "missing; start the run again." },
	{ OP_LIVE_RATE_PER_TASK, "Whole CPUs may not be sampled, so tasks shorter than one period "
	                         "are missed; mount as root, or raise the rate." },
	{ OP_LIVE_UNREAD, "A counter could not be read, so values and losses may be too low; start "
	                  "the run again." },
	{ OP_LIVE_SMALL_RINGS,
	  "The rings are smaller than these rates call for; raise the limit on "
	  "locked memory (ulimit -l) if samples are lost." },
	{ OP_LIVE_NO_LOST_COUNT, "This kernel does not tell of samples lost at the very end of a "
	                         "run; Linux 6.0 does." },
	{ OP_LIVE_NO_CGROUP_IDS, "This kernel does not tell a sample's cgroup; Linux 5.7 with "
	                         "CONFIG_CGROUP_PERF does." },
};

static void PRINTF_LIKE(2, 3) warn(struct op_facts *facts, const char *format, ...)
{
	va_list args;

	if (facts->warning_count == OP_WARNINGS_MAX)
		return;
	va_start(args, format);
	vsnprintf(facts->warnings[facts->warning_count++], sizeof(facts->warnings[0]), format,
	          args);
	va_end(args);
}

static void describe_target(const struct op_plan *plan, struct op_facts *facts)
{
	const struct op_settings *settings = &plan->settings;
	AUTO_TEXT struct op_text text = { 0 };

	if (settings->pids.count == 1)
		op_text_printf(&text, "pid %u", settings->pids.items[0].shown);
	else if (settings->pids.count)
		op_text_printf(&text, "%u process%s", plan->pid_count,
		               plan->pid_count == 1 ? "" : "es");
	if (!settings->cgroup.all)
		op_text_printf(&text, "%scgroup %s", text.size ? " in " : "",
		               settings->cgroup.path);
	if (!text.size && op_is_confined(&plan->limits))
		op_text_add(&text, "this instance's cgroup");
	if (!text.size)
		op_text_add(&text, plan->tasks.replay ? "a recording" : "the whole machine");
	if (!settings->cpus.all) {
		op_text_add(&text, " on CPUs ");
		op_cpuset_show(&settings->cpus.set, &text);
	}
	snprintf(facts->target, sizeof(facts->target), "%s", op_text_string(&text));
}

static void describe_slot(const struct op_plan *plan, const struct op_program *program,
                          struct op_slot_facts *slot)
{
	const struct op_count count = plan->counts[program->slot];

	snprintf(slot->event, sizeof(slot->event), "%.*s", OP_FACT_NAME_MAX - 1, program->name);
	snprintf(slot->missing_cores, sizeof(slot->missing_cores), "%s", program->missing_cores);
	slot->type = program->parts[0].attr.type;
	slot->config = program->parts[0].attr.config;
	slot->sample_type = program->parts[0].attr.sample_type;
	slot->precise = program->parts[0].attr.precise_ip;
	if (program->class == OP_EVENT_CLOCK)
		slot->unit = OP_UNIT_CPU_NS;
	else if (program->class == OP_EVENT_OFF_CPU)
		slot->unit = OP_UNIT_OFF_CPU_NS;
	if (count.kind == OP_COUNT_RATE)
		slot->rate = count.value;
	else if (count.kind == OP_COUNT_PERIOD)
		slot->period = count.value;
	slot->enabled = true;
	/* Time away from the CPU has no mode to leave out. */
	slot->kernel = program->kernel || program->class == OP_EVENT_OFF_CPU;
	slot->user = program->user || program->class == OP_EVENT_OFF_CPU;
	slot->kernel_forbidden =
		!slot->kernel && !plan->machine->kernel_permitted && !plan->tasks.replay;
	slot->ibs_fetch = strcmp(program->parts[0].device, "ibs_fetch") == 0;
	slot->ibs_op = strcmp(program->parts[0].device, "ibs_op") == 0;
}

static bool is_whole_machine(const struct op_plan *plan)
{
	return !plan->pid_count && !plan->cgroup[0] && !plan->tasks.replay;
}

void op_account_open(struct op_account *account, struct op_pipeline *pipeline,
                     struct op_facts *facts)
{
	const struct op_plan *plan = pipeline->recorder.plan;

	*account = (struct op_account){ .pipeline = pipeline };
	facts->state = OP_RUN_RUNNING;
	facts->depth = plan->tasks.depth;
	facts->keeps_buffer = plan->settings.buffer_size;
	facts->replay = plan->tasks.replay;
	facts->hide_addresses = op_is_confined(&plan->limits);
	describe_target(plan, facts);
	for (size_t i = 0; i < plan->live.program_count; i++) {
		struct op_slot_facts *slot = &facts->slots[plan->programs[i].slot];

		describe_slot(plan, &plan->programs[i], slot);
		account->has_clock |= slot->unit == OP_UNIT_CPU_NS && !plan->tasks.replay;
	}
}

/* Returns the sum of the samples' periods, scaled to the whole run if the event was multiplexed. */
static uint64_t value_from_samples(const struct op_slot_facts *slot)
{
	if (!op_slot_is_multiplexed(slot))
		return slot->weight;
	return (uint64_t)((long double)slot->weight * slot->enabled_ns / slot->running_ns);
}

static void update_slot(const struct op_account *account, const struct op_program *program,
                        const struct op_reading *reading, struct op_slot_facts *slot)
{
	const struct op_plan *plan = account->pipeline->recorder.plan;

	slot->value = reading->value;
	slot->enabled_ns = reading->enabled_ns;
	slot->running_ns = reading->running_ns;
	slot->unsampled_ns = reading->unsampled_ns;
	slot->estimated = reading->only_sampled;
	slot->throttled = reading->throttled;
	slot->throttled_ns = reading->throttled_ns;
	slot->weight_due = 0;
	if (program->slot == plan->off_cpu_slot)
		slot->value = account->pipeline->off_cpu.total_ns;
	else if (slot->estimated ||
	         (plan->pid_count && (!plan->live.pid_count || program->whole_cpus_only)))
		slot->value = value_from_samples(slot); /* no event counts the targets alone */
	else if (is_whole_machine(plan) && slot->unit == OP_UNIT_CPU_NS)
		slot->weight_due = slot->kernel && slot->user ? 0 : account->steal.total.busy;
	else if (!plan->tasks.replay)
		slot->weight_due = slot->value;
}

/* Only what was counted since the last update is split, so that neither part ever falls. */
static void split_clock(const struct op_account *account, struct op_slot_facts *slot)
{
	const double share = op_steal_share(&account->steal);

	/* The whole machine's `value` has idle time too. */
	if (is_whole_machine(account->pipeline->recorder.plan)) {
		slot->cpu_ns = account->steal.total.busy;
		if (slot->stolen_ns || share > 0)
			slot->stolen_ns = account->steal.total.stolen;
		return;
	}
	const uint64_t counted = slot->value - MIN(slot->value, slot->cpu_ns + slot->stolen_ns);
	const uint64_t stolen = (uint64_t)((double)counted * share);

	slot->cpu_ns += counted - stolen;
	slot->stolen_ns += stolen;
	slot->weight_due = MIN(slot->weight_due, slot->cpu_ns);
}

static void warn_of_off_cpu(const struct op_pipeline *pipeline, struct op_facts *facts)
{
	const struct op_plan *plan = pipeline->recorder.plan;
	const size_t sleepers = op_off_cpu_missing(&pipeline->off_cpu);

	if (!plan->machine->kernel_permitted)
		warn(facts, "Waits have no stacks, which are taken in kernel mode; mount as root.");
	if (!plan->live.wakeups)
		warn(facts, "Only preempted tasks show as [runnable]: the wait for a CPU after a "
		            "wake-up counts as blocked, unless root profiles from the host.");
	if (sleepers)
		warn(facts,
		     "%zu %s slept since before the run and %s missing; start the run before the "
		     "wait, or see /proc/PID/task/*/stack.",
		     sleepers, sleepers == 1 ? "thread has" : "threads have",
		     sleepers == 1 ? "is" : "are");
	if (pipeline->off_cpu.incomplete)
		warn(facts,
		     "There were too many threads to follow every wait; narrow the targets.");
}

static void update_live(const struct op_pipeline *pipeline, uint64_t now, struct op_facts *facts)
{
	const struct op_plan *plan = pipeline->recorder.plan;
	const struct op_live_info *info = op_live_info(pipeline->source);

	facts->start_ns = pipeline->started_at;
	if (!facts->start_epoch_ns)
		facts->start_epoch_ns = op_clock_ns(CLOCK_REALTIME) - (op_now() - facts->start_ns);
	facts->duration_ns = now - facts->start_ns;
	facts->cpus = info->sampled_cpus;
	facts->lost_changes = info->lost_changes;
	facts->lost_is_bound = info->lost_is_bound || (plan->pid_count && !plan->live.pid_count);
	if (plan->pid_count < plan->settings.pids.count)
		warn(facts,
		     "%u of the processes in pids had gone, or were outside the cgroup, when "
		     "the run started.",
		     plan->settings.pids.count - plan->pid_count);
	if (op_tasks_over_budget(pipeline->recorder.tasks))
		warn(facts,
		     "The run's %zu KiB for tasks and mappings were used up, so some are "
		     "[unknown]; %s.",
		     plan->tasks.max_bytes / KIB,
		     op_is_confined(&plan->limits) ? "raise the instance's limit max_memory"
		                                   : "profile fewer processes");
	if (op_tasks_unfollowed(pipeline->recorder.tasks))
		warn(facts,
		     "There was no memory to follow %" PRIu64
		     " of the new processes, so their samples are missing; profile fewer "
		     "processes, or a cgroup.",
		     op_tasks_unfollowed(pipeline->recorder.tasks));
	if (plan->off_cpu_slot != OP_SLOTS)
		warn_of_off_cpu(pipeline, facts);
	for (size_t i = 0; i < ARRAY_SIZE(caveats); i++)
		if (info->caveats & caveats[i].caveat)
			warn(facts, "%s", caveats[i].sentence);
}

static void update_replay(const struct op_plan *plan, struct op_facts *facts)
{
	const struct op_recording_info *info = op_recording_info(plan->machine->recording);

	facts->start_ns = info->first_time;
	facts->duration_ns = info->last_time - info->first_time;
	facts->cpus = info->cpus;
	if (info->has_stacks && !plan->tasks.depth)
		warn(facts,
		     "The recording has stacks; write a depth to backtrace_depth to keep them.");
}

void op_account_stop(struct op_account *account)
{
	const struct op_plan *plan = account->pipeline->recorder.plan;

	account->command_ended = plan->settings.start_on_exec;
	for (uint32_t i = 0; i < plan->pid_count && account->command_ended; i++)
		account->command_ended = kill((pid_t)plan->pids[i], 0) < 0 && errno == ESRCH;
}

static bool children_outlive_run(const struct op_account *account)
{
	const struct op_pipeline *pipeline = account->pipeline;

	if (!account->command_ended)
		return false;
	if (pipeline->recorder.plan->live.pid_count)
		return op_live_info(pipeline->source)->tasks_remain;
	return pipeline->merged_to == UINT64_MAX && op_tasks_alive(pipeline->recorder.tasks);
}

void op_account_update(struct op_account *account, uint64_t now, const struct op_error *failure)
{
	struct op_pipeline *pipeline = account->pipeline;
	const struct op_plan *plan = pipeline->recorder.plan;
	struct op_ledger *ledger = pipeline->recorder.ledger;
	struct op_facts *facts = &ledger->current.facts;
	struct op_reading readings[OP_SLOTS] = { 0 };

	if (account->has_clock)
		op_steal_update(&account->steal, plan->live.cpus);
	pipeline->source->ops->read(pipeline->source, readings);

	LOCKED(&ledger->lock);

	for (size_t i = 0; i < plan->live.program_count; i++) {
		const uint32_t slot = plan->programs[i].slot;

		update_slot(account, &plan->programs[i], &readings[slot], &facts->slots[slot]);
		if (account->has_clock && facts->slots[slot].unit == OP_UNIT_CPU_NS)
			split_clock(account, &facts->slots[slot]);
	}
	facts->warning_count = 0;
	if (failure)
		warn(facts, "The run ended early: %s.", failure->text);
	if (account->throttled)
		warn(facts,
		     "This instance used up its share of the CPU for following forks and mappings "
		     "and for finding names, so samples may be lost, unnamed or cut; start fewer "
		     "processes and map fewer files while it runs.");
	if (children_outlive_run(account))
		warn(facts, "Children of the command outlived the profile, which lacks the rest of "
		            "their work; keep them in the foreground, or profile them by pid.");
	if (plan->tasks.replay)
		update_replay(plan, facts);
	else
		update_live(pipeline, now, facts);
}
