/* Chooses where BPF runs for each of the live source's events, and loads it when it is needed. */
#include "sources/live/internal.h"

/* Returns OP_BPF_HOOKS, and sets `why_not`, for a channel whose samples no program can run at. */
static enum op_bpf_hook hook_of(const struct op_live *live, const struct op_channel *channel,
                                const char **why_not)
{
	*why_not = "no BPF program can run at this event";
	if (!channel->evsel || !channel->writes)
		return OP_BPF_HOOKS;
	switch (channel->evsel->class) {
	case OP_EVENT_CLOCK:
		return OP_BPF_AT_TIMER;
	case OP_EVENT_OFF_CPU:
		return live->scheduler ? OP_BPF_AT_SWITCH : OP_BPF_AT_OVERFLOW;
	case OP_EVENT_SOFTWARE:
	case OP_EVENT_HARDWARE:
	case OP_EVENT_IBS:
		return OP_BPF_AT_OVERFLOW;
	case OP_EVENT_BREAKPOINT:
		*why_not =
			"with a BPF program, a breakpoint in the kernel would lose its hits inside "
			"other BPF code";
		return (int64_t)channel->attr.bp_addr >= 0 ? OP_BPF_AT_OVERFLOW : OP_BPF_HOOKS;
	case OP_EVENT_TRACEPOINT:
		return OP_BPF_AT_TRACEPOINT;
	case OP_EVENT_UPROBE:
		/* Before Linux 6.0, which also began to count losses, a program could cost hits. */
		*why_not = "a BPF program at a uprobe needs Linux 6.0 and tracefs";
		return live->uprobes[channel->evsel->counter] &&
		                       !(live->info.caveats & OP_CAVEAT_NO_LOST_COUNT)
		               ? OP_BPF_AT_UPROBE
		               : OP_BPF_HOOKS;
	default:
		return OP_BPF_HOOKS;
	}
}

/* Whether its program copies the stack, in place of the kernel. */
static bool copies_stack(const struct op_live *live, const struct op_channel *channel)
{
	return live->plan.adapts_copy &&
	       (channel->hook == OP_BPF_AT_TIMER || channel->hook == OP_BPF_AT_SWITCH ||
	        (channel->hook == OP_BPF_AT_OVERFLOW && !channel->attr.precise_ip &&
	         channel->evsel->class != OP_EVENT_IBS));
}

static void use_bpf(const struct op_live *live, struct op_channel *channel, bool on)
{
	channel->has_bpf = on;
	if (copies_stack(live, channel))
		channel->attr.sample_stack_user = on ? 0 : live->copy_bytes;
}

/* The events of all system calls come from two of the kernel's tracepoints. */
static const char *raw_name(const struct op_evsel *evsel)
{
	if (op_starts_with(evsel->path, "syscalls/"))
		return op_starts_with(evsel->path, "syscalls/sys_enter") ? "sys_enter" : "sys_exit";
	return basename(evsel->path);
}

static int attach_tracepoint(struct op_live *live, const struct op_evsel *evsel)
{
	const int result = op_bpf_sampler_attach(live->bpf, OP_BPF_AT_TRACEPOINT, raw_name(evsel));

	for (uint32_t cpu = 0; cpu < live->cpu_end && result == 0; cpu++) {
		const struct perf_event_mmap_page *page = live->cpus[cpu].samples.page;

		if (page)
			op_bpf_sampler_set_ring_head(
				live->bpf, cpu,
				__atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE));
	}
	return result;
}

static bool attach_to_event(struct op_live *live, struct op_live_event *event, void *channel)
{
	return event->channel != channel ||
	       op_live_attach_bpf(live, event->channel, event->fd) == 0;
}

/* Events that are opened later get the program then. */
static int attach_to_events(struct op_live *live, struct op_channel *channel)
{
	if (!live->events.count)
		return 0;
	if (copies_stack(live, channel))
		return op_live_reopen(live, channel);
	return op_live_visit(live, 0, attach_to_event, channel) < live->events.count
	               ? op_negative(errno)
	               : 0;
}

static int attach(struct op_live *live, struct op_channel *channel)
{
	switch (channel->hook) {
	case OP_BPF_AT_TIMER:
		return op_bpf_sampler_attach(live->bpf, OP_BPF_AT_TIMER, "hrtimer_expire_entry");
	case OP_BPF_AT_SWITCH:
		return 0; /* see op_live_plan_scheduler */
	case OP_BPF_AT_TRACEPOINT:
		return attach_tracepoint(live, channel->evsel);
	case OP_BPF_AT_UPROBE:
		return op_uprobe_event_attach(live->uprobes[channel->evsel->counter],
		                              op_bpf_sampler_program(live->bpf, OP_BPF_AT_UPROBE));
	default:
		return attach_to_events(live, channel);
	}
}

/* The channel's hook must be loaded. If this fails, it is not tried again. */
static void start(struct op_live *live, struct op_channel *channel)
{
	use_bpf(live, channel, true);

	const int result = attach(live, channel);

	if (result == 0)
		return;
	use_bpf(live, channel, false);
	if (result == -ENOENT && channel->hook == OP_BPF_AT_TRACEPOINT)
		op_error_set(
			&live->no_bpf, ENOENT,
			"a BPF program could cost hits of a probe that was defined in tracefs");
	else
		op_fail_system(&live->no_bpf, -result, "a BPF program cannot be attached");
	channel->hook = OP_BPF_HOOKS;
}

/* ---- Walkers */

static bool open_outputs(struct op_live *live)
{
	int result = 0;

	for (uint32_t cpu = 0; cpu < live->cpu_end && result == 0; cpu++)
		if (live->cpus[cpu].attached)
			result = op_live_open_bpf_output(live, cpu);
	if (result < 0)
		op_fail_system(&live->no_bpf, -result, "cannot open an event for BPF's output");
	return result == 0;
}

/* A tracepoint's program must come after its events, which are all open by now. */
static void start_for_walkers(struct op_live *live)
{
	bool has_outputs = live->bpf;

	live->walkers.counters = 0;
	for (size_t i = 0; i < live->channel_count; i++) {
		struct op_channel *channel = &live->channels[i];

		if (!channel->evsel)
			continue;
		if (channel->original)
			channel->has_bpf = channel->original->has_bpf;
		else if (!channel->has_bpf && channel->hook != OP_BPF_HOOKS &&
		         op_live_load_bpf(live, channel->hook) &&
		         (has_outputs || (has_outputs = open_outputs(live))))
			start(live, channel);
		if (channel->has_bpf)
			live->walkers.counters |= 1U << channel->evsel->counter;
	}
}

static const char *why_no_walker(const struct op_walkers *walkers, uint32_t counter)
{
	const struct op_live *live = CONTAINER_OF(walkers, struct op_live, walkers);
	const char *why_not = NULL;

	for (size_t i = 0; i < live->channel_count; i++) {
		const struct op_channel *channel = &live->channels[i];

		if (channel->evsel && channel->writes && channel->evsel->counter == counter &&
		    hook_of(live, channel, &why_not) == OP_BPF_HOOKS)
			return why_not;
	}
	return live->no_bpf.text;
}

static int set_walker(struct op_walkers *walkers, uint32_t pid, const struct op_bpf_walker *walker,
                      const void *process, struct op_error *err)
{
	struct op_live *live = CONTAINER_OF(walkers, struct op_live, walkers);

	if (!live->stopped && !(live->bpf && op_bpf_sampler_has_walkers(live->bpf)))
		start_for_walkers(live);
	if (!walkers->counters)
		return op_fail(err, EOPNOTSUPP, "%s",
		               why_no_walker(walkers, live->writer && live->writer->evsel
		                                              ? live->writer->evsel->counter
		                                              : 0));
	/* No sample is left to take. */
	return live->stopped ? 0 : op_bpf_sampler_set_walker(live->bpf, pid, walker, process, err);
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
static bool is_needed_at_once(const struct op_live *live, const struct op_channel *channel)
{
	return copies_stack(live, channel) || channel->hook == OP_BPF_AT_SWITCH ||
	       (channel->hook == OP_BPF_AT_OVERFLOW &&
	        (op_live_draws_waits(live) ||
	         (live->plan.walkers &&
	          (channel->scope == OP_SCOPE_TASK || channel->group.leader))));
}

static bool samples_each_hit(const struct op_channel *channel)
{
	return channel->attr.sample_period == 1 && !channel->attr.freq &&
	       (channel->evsel->class == OP_EVENT_SOFTWARE ||
	        channel->evsel->class == OP_EVENT_BREAKPOINT);
}

void op_live_plan_bpf(struct op_live *live)
{
	const char *why_not;

	live->walkers = (struct op_walkers){ set_walker, clear_walker, .why_not = why_no_walker };
	op_live_plan_readers(live);
	live->source.walkers = live->plan.walkers ? &live->walkers : NULL;
	for (size_t i = 0; i < live->channel_count; i++) {
		struct op_channel *channel = &live->channels[i];

		channel->hook = hook_of(live, channel, &why_not);
		channel->samples_each_hit =
			channel->hook == OP_BPF_AT_OVERFLOW && samples_each_hit(channel);
		if (channel->hook == OP_BPF_AT_TIMER)
			channel->attr.config2 = OP_BPF_TIMER_TAG(live->timer_tag);
	}
	for (size_t i = 0; i < live->channel_count; i++) {
		struct op_channel *channel = &live->channels[i];
		const bool is_needed = is_needed_at_once(live, channel);

		if (is_needed && op_live_load_bpf(live, channel->hook))
			start(live, channel);
		if (channel->has_bpf || (!is_needed && channel->hook != OP_BPF_HOOKS))
			live->walkers.counters |= 1U << channel->evsel->counter;
	}
}

/* To profile other BPF code matters more than deep stacks, though not more than a walker's. */
void op_live_give_up_bpf(struct op_live *live)
{
	if (op_bpf_sampler_has_walkers(live->bpf) || live->stopped)
		return;
	for (size_t i = 0; i < live->channel_count; i++) {
		struct op_channel *channel = &live->channels[i];

		if (!channel->has_bpf || channel->hook != OP_BPF_AT_OVERFLOW ||
		    channel->scope == OP_SCOPE_TASK || channel->group.leader ||
		    !op_channel_is_paced(channel))
			continue;
		use_bpf(live, channel, false);
		if (op_live_reopen(live, channel) < 0)
			live->info.caveats |= OP_CAVEAT_REOPEN_FAILED;
		op_error_set(&live->no_bpf, EBUSY, "other BPF programs were being sampled");
	}
}
