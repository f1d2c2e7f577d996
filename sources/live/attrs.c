/* Works out, from a plan and what the kernel allows, which events the live source opens. */
#include <fcntl.h>

#include "base/file.h"
#include "base/uapi.h"
#include "pmu/perf_open.h"
#include "sources/live/internal.h"

#define ID_FIELDS (PERF_SAMPLE_TID | PERF_SAMPLE_TIME)
#define TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
/* Room for the kernel's own frames, which come out of the same allowance as the callers. */
#define CHAIN_MARGIN 2
/* Lock functions call one another, as under a hypervisor, and all of those are passed over. */
#define LOCK_FRAMES 4
/* At most so many functions lie between the scheduler and a BPF program on its tracepoint. */
#define TRACING_FRAMES 6

/* Returns 0 if a dummy event with these fields opens, on a task (0) or a whole CPU (-1). */
static int try_dummy(uint64_t sample_type, uint64_t read_format, int pid, uint32_t cpu)
{
	struct perf_event_attr attr = op_dummy_attr();

	attr.sample_type = sample_type;
	attr.read_format = read_format;

	AUTO_CLOSE int fd = op_perf_open(&attr, pid, (int)cpu, -1, 0);

	return MIN(fd, 0);
}

struct op_channel *op_live_add_channel(struct op_live *live, enum op_role role, enum op_scope scope)
{
	struct op_channel *channel = &live->channels[live->channel_count++];

	*channel = (struct op_channel){ .attr = op_dummy_attr(), .role = role, .scope = scope };
	return channel;
}

static void ask_for_stacks(struct op_live *live, const struct op_evsel *evsel,
                           struct perf_event_attr *attr)
{
	const struct op_live_plan *plan = &live->plan;
	/* PEBS and IBS replace the pc among the registers. Only the chain has the one that fits. */
	const bool is_precise = attr->precise_ip || evsel->class == OP_EVENT_IBS;
	const bool user_chain = plan->user_chain || (plan->regs_mask && is_precise);
	int64_t max = PERF_MAX_STACK_DEPTH;

	if (plan->kernel_chain || user_chain) {
		const uint32_t callers = plan->depth + (plan->skips_locks ? LOCK_FRAMES : 0);

		op_read_number(AT_FDCWD, "/proc/sys/kernel/perf_event_max_stack", &max);
		attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
		/* Some kernels ask for privilege for it, even where no sample could have one. */
		attr->exclude_callchain_kernel = !plan->kernel_chain || attr->exclude_kernel;
		attr->exclude_callchain_user = !user_chain;
		/* A chain that is to continue an unwound stack must reach past where that ends. */
		attr->sample_max_stack =
			(uint16_t)(plan->regs_mask ? MIN(max, OP_MAX_DEPTH + CHAIN_MARGIN)
		                                   : MIN(max, callers + CHAIN_MARGIN));
	}
	if (plan->regs_mask) {
		attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr->sample_regs_user = plan->regs_mask;
		attr->sample_stack_user = plan->stack_bytes;
	}
}

/* A second timer's records are like the first's, and the first counts for both. */
static void dither_rate(struct op_live *live, struct op_channel *channel)
{
	const struct op_evsel *evsel = channel->evsel;
	struct op_dither *dither = &live->dithers[evsel->counter];
	const bool is_grouped = evsel->leader || evsel->members;

	if (channel->pmu_attr == evsel->attrs)
		*dither = op_dither_new(evsel, channel->scope == OP_SCOPE_TASK || is_grouped);
	/* A second timer would need a second group. */
	if (is_grouped && dither->event_count > 1)
		*dither = (struct op_dither){ 0 };
	live->info.lost_is_bound |= dither->surplus > 0;
	op_dither_set_attr(dither, 0, &channel->attr);
	for (uint32_t i = 1; i < dither->event_count; i++) {
		struct op_channel *timer = op_live_add_channel(live, channel->role, channel->scope);

		*timer = *channel;
		timer->counts = false;
		timer->extra_timer = true;
		op_dither_set_attr(dither, i, &timer->attr);
	}
}

static void add_evsel(struct op_live *live, const struct op_evsel *evsel, enum op_scope scope,
                      bool writes, bool counts)
{
	for (uint32_t i = 0; i < evsel->attr_count; i++) {
		struct op_channel *channel = op_live_add_channel(live, OP_ROLE_EVSEL, scope);
		struct perf_event_attr *attr = &channel->attr;

		channel->evsel = evsel;
		channel->pmu_attr = &evsel->attrs[i];
		channel->writes = writes;
		channel->counts = counts;
		*attr = channel->pmu_attr->attr;
		if (!writes) {
			attr->sample_type = attr->sample_period = attr->branch_sample_type = 0;
			attr->freq = 0;
			attr->precise_ip = 0;
			continue;
		}
		attr->sample_type |= PERF_SAMPLE_IP;
		if (!(live->info.caveats & OP_CAVEAT_NO_CGROUP_IDS))
			attr->sample_type |= PERF_SAMPLE_CGROUP;
		ask_for_stacks(live, evsel, attr);
		if (evsel->class != OP_EVENT_OFF_CPU)
			dither_rate(live, channel);
	}
}

static bool is_in_group(const struct op_evsel *evsel, const struct op_evsel *leader)
{
	return evsel == leader || leader->members >> evsel->counter & 1;
}

static void add_switch_reader(struct op_live *live, enum op_scope scope)
{
	struct op_channel *channel = op_live_add_channel(live, OP_ROLE_GROUP_READER, scope);

	channel->attr.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
	channel->attr.sample_period = 1;
	channel->attr.exclude_kernel = 0;
	channel->writes = true;
}

static void add_group(struct op_live *live, const struct op_evsel *leader, enum op_scope scope,
                      bool writes, bool counts)
{
	const size_t first = live->channel_count;

	add_evsel(live, leader, scope, writes && op_evsel_samples(leader), counts);
	const size_t first_member = live->channel_count;

	for (size_t i = 0; i < live->plan.evsel_count; i++) {
		const struct op_evsel *member = &live->plan.evsels[i];

		if (member != leader && is_in_group(member, leader))
			add_evsel(live, member, scope, writes && op_evsel_samples(member), counts);
	}
	if (!counts)
		add_switch_reader(live, scope);
	for (size_t i = first; i < live->channel_count; i++)
		live->channels[i].group = (struct op_channel_group){
			.leader = leader,
			.members = &live->channels[first_member],
			.end = &live->channels[live->channel_count],
			.is_shared = !counts,
		};
}

static int place_group(struct op_live *live, const struct op_evsel *leader, enum op_scope own,
                       struct op_error *err)
{
	const bool is_shared =
		own == OP_SCOPE_TASK && leader->reads && !op_live_can_read_inherited();
	bool has_uprobe = false;

	for (size_t i = 0; i < live->plan.evsel_count; i++)
		has_uprobe |= is_in_group(&live->plan.evsels[i], leader) &&
		              live->plan.evsels[i].class == OP_EVENT_UPROBE;
	if (leader->whole_cpus_only && own != OP_SCOPE_CPU)
		return op_fail(
			err, EINVAL,
			"the group of '%s' counts for whole CPUs, and cannot tell tasks apart; "
			"write all to pids and cgroup",
			leader->name);
	if (has_uprobe && (is_shared || live->follows_members))
		return op_fail(
			err, EOPNOTSUPP,
			"counter %u: a group with a uprobe needs Linux 6.12 and pids, or else "
			"the whole machine; write none to leader",
			leader->counter);
	if (is_shared && !op_kernel_mode_is_permitted())
		return op_fail(
			err, EACCES,
			"counter %u: before Linux 6.12, reading a group at its leader's samples "
			"takes whole CPUs; mount as root, or let the members sample",
			leader->counter);
	if (is_shared) {
		add_group(live, leader, live->plan.cgroup >= 0 ? OP_SCOPE_CGROUP : OP_SCOPE_CPU,
		          true, false);
		live->info.lost_is_bound = true;
	}
	add_group(live, leader, own, !is_shared, true);
	return 0;
}

/*
 * A task's own timer or counter starts a whole period afresh, so tasks shorter than that are never
 * sampled. One that belongs to the CPU runs on across them.
 */
static bool misses_short_tasks(const struct op_evsel *evsel)
{
	return evsel->count.kind == OP_COUNT_RATE && !evsel->takes_no_twin &&
	       (evsel->class == OP_EVENT_CLOCK || evsel->class == OP_EVENT_HARDWARE);
}

static int place_evsel(struct op_live *live, const struct op_evsel *evsel, enum op_scope own,
                       uint32_t cpu, struct op_error *err)
{
	const bool samples = op_evsel_samples(evsel);
	const enum op_scope wide = live->plan.cgroup >= 0 ? OP_SCOPE_CGROUP : OP_SCOPE_CPU;

	if (evsel->leader || evsel->members)
		return evsel->leader ? 0 : place_group(live, evsel, own, err);
	if (evsel->whole_cpus_only && own != OP_SCOPE_CPU) {
		if (!samples)
			return op_fail(
				err, EINVAL,
				"'%s' counts for whole CPUs, and cannot tell tasks apart; write "
				"all to pids and cgroup",
				evsel->name);
		add_evsel(live, evsel, OP_SCOPE_CPU, true, true);
		live->info.lost_is_bound = true;
		live->info.outside_cgroup = true;
	} else if (own != OP_SCOPE_TASK || !misses_short_tasks(evsel)) {
		add_evsel(live, evsel, own, samples, true);
	} else if (try_dummy(0, 0, -1, cpu) == -EACCES) {
		add_evsel(live, evsel, own, true, true);
		live->info.caveats |= OP_CAVEAT_RATE_PER_TASK;
	} else {
		add_evsel(live, evsel, wide, true, false);
		/* The value of wall comes from the switches, each of which this would slow. */
		if (!evsel->is_wall)
			add_evsel(live, evsel, own, false, true);
		live->info.lost_is_bound = true;
	}
	return 0;
}

/* The cgroup's forks, execs and exits are compared with those of the tasks that have the events. */
static void add_coverage(struct op_live *live)
{
	struct perf_event_attr *sideband = &live->channels[0].attr;
	struct perf_event_attr *coverage =
		&op_live_add_channel(live, OP_ROLE_COVERAGE, OP_SCOPE_TASK)->attr;

	sideband->task = sideband->comm = sideband->comm_exec = 1;
	coverage->task = coverage->comm = coverage->comm_exec = 1;
}

static void add_scheduling(struct op_live *live, enum op_scope own)
{
	struct op_channel *channel = op_live_add_channel(live, OP_ROLE_SWITCHES, own);

	channel->attr.context_switch = 1;
	channel->writes = true;
	live->info.lost_is_bound = true;
	if (!live->plan.wakeups)
		return;
	/* A task is woken by some other task, on any CPU. */
	channel = op_live_add_channel(live, OP_ROLE_WAKEUPS, OP_SCOPE_CPU);
	channel->attr = live->plan.wakeups->attrs[0].attr;
	channel->attr.sample_type = PERF_SAMPLE_RAW;
	channel->writes = true;
}

/* The programs write each wait's sample, with a chain that shows where the scheduler is. */
static void add_traced_scheduling(struct op_live *live)
{
	const struct op_live_plan *plan = &live->plan;
	int64_t max = PERF_MAX_STACK_DEPTH;

	if (plan->switches)
		add_evsel(live, plan->evsels, OP_SCOPE_CPU, true, !plan->pid_count);
	add_evsel(live, plan->switches ?: plan->evsels, OP_SCOPE_CPU, true, false);

	struct perf_event_attr *attr = &live->channels[live->channel_count - 1].attr;

	op_read_number(AT_FDCWD, "/proc/sys/kernel/perf_event_max_stack", &max);
	attr->config = PERF_COUNT_SW_BPF_OUTPUT;
	attr->exclude_callchain_user |= !(attr->sample_type & PERF_SAMPLE_CALLCHAIN);
	attr->exclude_callchain_kernel = 0;
	attr->sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW;
	attr->sample_max_stack = (uint16_t)MIN(max, attr->sample_max_stack + TRACING_FRAMES);
	live->info.lost_is_bound = true;
}

static struct op_channel *add_bpf_output(struct op_live *live, enum op_role role,
                                         enum op_scope scope)
{
	struct op_channel *channel = op_live_add_channel(live, role, scope);

	channel->attr.config = PERF_COUNT_SW_BPF_OUTPUT;
	channel->attr.sample_period = 1;
	channel->attr.sample_type = PERF_SAMPLE_RAW;
	channel->attr.exclude_kernel = 0;
	return channel;
}

/* The program runs for every task, so with pids the ring gets some paths of others too. */
static void add_paths(struct op_live *live, enum op_scope wide)
{
	if (op_paths_new(&live->paths, live->plan.evsels, live->plan.evsel_count, live->cpu_end) <
	    0)
		live->info.caveats |= OP_CAVEAT_NO_PATHS;
	if (!live->paths)
		return;
	add_bpf_output(live, OP_ROLE_PATHS, wide)->writes = true;
	live->info.lost_is_bound = true;
}

/* Whether each hardware event exists on every CPU, which on a hybrid one it need not. */
static bool counts_everywhere(const struct op_live *live)
{
	for (size_t i = 0; i < live->plan.evsel_count; i++) {
		const struct op_evsel *evsel = &live->plan.evsels[i];

		for (uint32_t cpu = 0; cpu < live->cpu_end; cpu++)
			if (evsel->class == OP_EVENT_HARDWARE &&
			    !op_pmu_setup_cpu(live->pmu, evsel, cpu))
				return false;
	}
	return true;
}

/* Each fork copies all of a task's events, so only those that need a ring are opened per CPU. */
static bool can_take_any_cpu(const struct op_live *live, const struct op_channel *channel)
{
	if (channel->scope != OP_SCOPE_TASK || live->plan.cpus)
		return false;
	if (channel->role == OP_ROLE_CLOCK)
		return !live->writer && counts_everywhere(live);
	return channel->role == OP_ROLE_EVSEL && !channel->writes;
}

/* Linux has inherit_thread from 5.13. */
static int check_inherit_thread(uint32_t cpu, struct op_error *err)
{
	struct perf_event_attr attr = op_dummy_attr();

	attr.inherit = attr.inherit_thread = 1;

	AUTO_CLOSE int fd = op_perf_open(&attr, 0, (int)cpu, -1, 0);

	if (fd != -EINVAL)
		return 0;
	return op_fail(err, EOPNOTSUPP,
	               "before Linux 5.13 events cannot follow threads without children; write new "
	               "or all to children");
}

static void finish_channels(struct op_live *live)
{
	const bool counts_lost = !(live->info.caveats & OP_CAVEAT_NO_LOST_COUNT);
	struct perf_event_attr *sideband = &live->channels[0].attr;

	for (size_t i = 0; i < live->channel_count; i++) {
		const struct op_channel *channel = &live->channels[i];

		if (!channel->writes || channel->extra_timer)
			continue;
		live->has_ids = live->writer;
		live->writer = live->writer ? live->writer : channel;
		if (channel->attr.sample_type & PERF_SAMPLE_ADDR)
			sideband->mmap_data = 1;
	}
	if (live->writer) {
		sideband->mmap = sideband->mmap2 = sideband->comm = sideband->comm_exec = 1;
		sideband->task = 1;
		sideband->ksymbol = sideband->cgroup =
			!(live->info.caveats & OP_CAVEAT_NO_CGROUP_IDS);
	}
	for (size_t i = 0; i < live->channel_count; i++) {
		struct op_channel *channel = &live->channels[i];
		struct perf_event_attr *attr = &channel->attr;

		if (channel->evsel && channel->evsel->class == OP_EVENT_UPROBE)
			op_live_finish_uprobe(live, channel);
		attr->disabled =
			channel->role != OP_ROLE_SIDEBAND && channel->role != OP_ROLE_CANARY &&
			channel->role != OP_ROLE_PATHS && channel->role != OP_ROLE_COVERAGE &&
			channel->role != OP_ROLE_DOORBELL && channel->role != OP_ROLE_TASK_EVENTS;
		attr->inherit = channel->scope == OP_SCOPE_TASK;
		attr->inherit_thread =
			attr->inherit && live->plan.child_filter.children == OP_CHILDREN_NONE;
		channel->any_cpu = can_take_any_cpu(live, channel);
		attr->enable_on_exec = attr->inherit && attr->disabled &&
		                       live->plan.start_on_exec && !channel->dormant;
		attr->read_format = TIMES | (counts_lost ? PERF_FORMAT_LOST : 0);
		attr->sample_id_all = channel->role != OP_ROLE_DOORBELL;
		attr->use_clockid = 1;
		attr->clockid = CLOCK_MONOTONIC;
		attr->sample_type |= ID_FIELDS;
		if (channel->writes && live->has_ids)
			attr->sample_type |= PERF_SAMPLE_IDENTIFIER;
	}
}

int op_live_plan_channels(struct op_live *live, uint32_t cpu, struct op_error *err)
{
	const struct op_live_plan *plan = &live->plan;
	const enum op_scope wide = plan->cgroup >= 0 ? OP_SCOPE_CGROUP : OP_SCOPE_CPU;
	const enum op_scope own = plan->pid_count && !live->scheduler ? OP_SCOPE_TASK : wide;
	bool hardware = false;
	bool off_cpu = false;

	if (try_dummy(PERF_SAMPLE_CGROUP, PERF_FORMAT_LOST, 0, cpu) == -EINVAL) {
		if (try_dummy(0, PERF_FORMAT_LOST, 0, cpu) == -EINVAL)
			live->info.caveats |= OP_CAVEAT_NO_LOST_COUNT;
		if (try_dummy(PERF_SAMPLE_CGROUP, 0, 0, cpu) == -EINVAL)
			live->info.caveats |= OP_CAVEAT_NO_CGROUP_IDS;
	}
	live->info.outside_cgroup = own == OP_SCOPE_TASK;
	op_live_add_channel(live, OP_ROLE_SIDEBAND, own);
	if (live->scheduler) {
		add_traced_scheduling(live);
		return 0;
	}
	if (live->follows_members)
		add_coverage(live);
	for (size_t i = 0; i < plan->evsel_count; i++) {
		const struct op_evsel *evsel = &plan->evsels[i];
		const int result = place_evsel(live, evsel, own, cpu, err);

		if (result < 0)
			return result;
		hardware |= evsel->class == OP_EVENT_HARDWARE;
		off_cpu |= evsel->class == OP_EVENT_OFF_CPU;
	}
	if (plan->switches)
		add_evsel(live, plan->switches, own, true, false);
	if (off_cpu || plan->switches)
		add_scheduling(live, own);
	add_paths(live, wide);
	if (hardware && own != OP_SCOPE_CPU)
		op_live_add_channel(live, OP_ROLE_CLOCK, own);
	return 0;
}

static struct op_channel *add_doorbell(struct op_live *live, enum op_scope scope)
{
	struct op_channel *channel = op_live_add_channel(live, OP_ROLE_DOORBELL, scope);

	channel->attr.mmap = channel->attr.comm = channel->attr.task = 1;
	return channel;
}

/* See doorbell.c. */
static void add_doorbells(struct op_live *live)
{
	bool uses_cpus = false;
	bool writes = false;

	for (size_t i = 0; i < live->channel_count; i++) {
		uses_cpus |= live->channels[i].scope != OP_SCOPE_TASK;
		writes |= live->channels[i].writes;
	}
	live->has_doorbells = uses_cpus && writes;
	if (!live->has_doorbells)
		return;
	struct op_channel *wide =
		add_doorbell(live, live->plan.cgroup >= 0 ? OP_SCOPE_CGROUP : OP_SCOPE_CPU);

	if (live->channels[0].scope != OP_SCOPE_TASK || !op_live_doorbells_fit_tasks(live))
		return;
	add_doorbell(live, OP_SCOPE_TASK);
	wide->dormant = true;
	live->spare_doorbell = wide;
}

static void add_task_events(struct op_live *live)
{
	const bool is_cgroups = live->channels[0].scope == OP_SCOPE_CGROUP;

	if (!live->has_doorbells || (live->plan.pid_count && !is_cgroups) ||
	    !(live->task_events = op_task_events_new(live->plan.cgroup, live->cpu_end)))
		return;
	live->task_events_channel = add_bpf_output(live, OP_ROLE_TASK_EVENTS, OP_SCOPE_CPU);
	if (!is_cgroups)
		live->source.flags |= OP_SOURCE_TELLS_ARGUMENTS;
}

int op_live_finish_channels(struct op_live *live, uint32_t cpu, struct op_error *err)
{
	bool uses_cpus = false;

	add_doorbells(live);
	add_task_events(live);
	for (size_t i = 0; i < live->channel_count; i++)
		uses_cpus |= live->channels[i].scope != OP_SCOPE_TASK;
	if (uses_cpus || live->bpf)
		op_live_add_channel(live, OP_ROLE_CANARY, OP_SCOPE_CPU);
	finish_channels(live);
	op_live_finish_groups(live);
	return live->channels[0].attr.inherit_thread ? check_inherit_thread(cpu, err) : 0;
}
