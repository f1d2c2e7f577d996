/* Puts the BPF sampler on the live source's events, and takes it off where it costs samples. */
#include "sources/live/internal.h"

/*
 * Tracepoints and uprobes refuse this type of program. A precise sample has other registers than
 * the program sees. And the program cannot tell when a clock that skips user mode has missed it.
 */
static bool takes_bpf(const struct op_channel *channel)
{
	if (!channel->evsel || !channel->writes || channel->attr.precise_ip)
		return false;
	switch (channel->evsel->class) {
	case OP_EVENT_CLOCK:
		return !channel->attr.exclude_user;
	case OP_EVENT_SOFTWARE:
	case OP_EVENT_OFF_CPU:
	case OP_EVENT_HARDWARE:
		return true;
	case OP_EVENT_BREAKPOINT:
		/* Every hit of one in the kernel may be inside other BPF code, and so dropped. */
		return (int64_t)channel->attr.bp_addr >= 0;
	default:
		return false;
	}
}

static void use_bpf(const struct op_live *live, struct op_channel *channel, bool on)
{
	struct perf_event_attr *attr = &channel->attr;

	channel->has_bpf = on;
	if (channel->evsel->class == OP_EVENT_CLOCK)
		attr->exclude_idle = !on && channel->pmu_attr->attr.exclude_idle;
	if (live->plan.adapts_copy)
		attr->sample_stack_user = on ? 0 : live->copy_bytes;
}

/* The program cannot tell off-cpu from a counter of context switches, which needs every sample. */
static bool draws_waits(const struct op_live *live)
{
	bool has_waits = false;

	for (size_t i = 0; i < live->channel_count; i++) {
		const struct op_channel *channel = &live->channels[i];

		if (!takes_bpf(channel) || channel->attr.type != PERF_TYPE_SOFTWARE ||
		    channel->attr.config != PERF_COUNT_SW_CONTEXT_SWITCHES)
			continue;
		if (channel->evsel->class != OP_EVENT_OFF_CPU)
			return false;
		has_waits |= channel->evsel->kernel;
	}
	return has_waits;
}

/* Loading is tried once. */
static int load(struct op_live *live, struct op_error *err)
{
	const struct op_bpf_plan plan = {
		.cpu_end = live->cpu_end,
		.depth = live->plan.adapts_copy ? live->plan.depth : 0,
		.guessed_bytes = live->copy_bytes,
		.has_bystanders = live->plan.pid_count,
		.draws_waits = draws_waits(live),
	};

	if (!live->bpf && !live->no_bpf.code &&
	    op_bpf_sampler_new(&live->bpf, &plan, &live->no_bpf) == 0 &&
	    !(live->pairing = malloc(sizeof(*live->pairing)))) {
		op_bpf_sampler_free(TAKE(live->bpf));
		op_error_set(&live->no_bpf, ENOMEM, "there was no memory for BPF");
	}
	return live->bpf ? 0 : op_fail(err, live->no_bpf.code, "%s", live->no_bpf.text);
}

/* ---- Walkers */

static bool attach_late(struct op_live *live, struct op_live_event *event, void *channel)
{
	return event->channel != channel ||
	       op_live_attach_bpf(live, event->channel, event->fd) == 0;
}

/* Only the events of CPUs and cgroups can be without the program when a walker is asked for. */
static int start_late(struct op_live *live, struct op_error *err)
{
	const bool was_loaded = live->bpf;
	int result = load(live, err);

	if (result < 0)
		return result;
	for (uint32_t cpu = 0; !was_loaded && cpu < live->cpu_end && result == 0; cpu++)
		if (live->cpus[cpu].attached)
			result = op_live_open_bpf_output(live, cpu);
	for (size_t i = 0; i < live->channel_count && result == 0; i++) {
		struct op_channel *channel = &live->channels[i];

		if (channel->has_bpf || channel->dormant || !takes_bpf(channel))
			continue;
		use_bpf(live, channel, true);
		if (channel->evsel->class == OP_EVENT_CLOCK || live->plan.adapts_copy)
			result = op_live_reopen(live, channel);
		else if (op_live_visit(live, 0, attach_late, channel) < live->events.count)
			result = op_negative(errno);
	}
	return result < 0 ? op_fail_system(err, -result, "a BPF program cannot be attached") : 0;
}

static int set_walker(struct op_walkers *walkers, uint32_t pid, const struct op_bpf_walker *walker,
                      const void *process, struct op_error *err)
{
	struct op_live *live = CONTAINER_OF(walkers, struct op_live, walkers);

	if (!walkers->counters)
		return op_fail(
			err, EOPNOTSUPP,
			"no BPF program can run at a tracepoint, a uprobe or a precise event");
	const int result = start_late(live, err);

	return result < 0 ? result
	                  : op_bpf_sampler_set_walker(live->bpf, pid, walker, process, err);
}

static void clear_walker(struct op_walkers *walkers, uint32_t pid)
{
	const struct op_live *live = CONTAINER_OF(walkers, struct op_live, walkers);

	if (live->bpf)
		op_bpf_sampler_clear_walker(live->bpf, pid);
	if (live->readers)
		op_readers_clear(live->readers, pid);
}

/* ---- The plan */

/* A thread inherits an event without the program unless that is there from the start. */
void op_live_plan_bpf(struct op_live *live)
{
	bool needed = draws_waits(live);

	live->walkers = (struct op_walkers){ set_walker, clear_walker };
	op_live_plan_readers(live);
	live->source.walkers = live->plan.walkers ? &live->walkers : NULL;
	for (size_t i = 0; i < live->channel_count; i++) {
		const struct op_channel *channel = &live->channels[i];

		if (!takes_bpf(channel))
			continue;
		live->walkers.counters |= 1U << channel->evsel->counter;
		needed |= live->plan.adapts_copy ||
		          (live->plan.walkers &&
		           (channel->scope == OP_SCOPE_TASK || channel->group.leader));
	}
	if (!needed || load(live, NULL) < 0)
		return;
	for (size_t i = 0; i < live->channel_count; i++)
		if (takes_bpf(&live->channels[i]))
			use_bpf(live, &live->channels[i], true);
}

/* To profile other BPF code matters more than deep stacks, though not more than a walker's. */
void op_live_give_up_bpf(struct op_live *live)
{
	if (op_bpf_sampler_has_walkers(live->bpf) || live->stopped)
		return;
	for (size_t i = 0; i < live->channel_count; i++) {
		struct op_channel *channel = &live->channels[i];

		if (!channel->has_bpf || channel->scope == OP_SCOPE_TASK || channel->group.leader ||
		    !op_channel_is_paced(channel))
			continue;
		use_bpf(live, channel, false);
		if (op_live_reopen(live, channel) < 0)
			live->info.caveats |= OP_CAVEAT_REOPEN_FAILED;
		op_error_set(&live->no_bpf, EBUSY, "other BPF programs were being sampled");
	}
}
