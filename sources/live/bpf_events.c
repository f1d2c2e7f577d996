/* Loads the BPF sampler, and connects events to it as they are opened. */
#include <sys/ioctl.h>

#include "pmu/perf_open.h"
#include "sources/live/internal.h"

/* The program cannot tell off-cpu from a counter of context switches, which needs every sample. */
bool op_live_draws_waits(const struct op_live *live)
{
	bool has_waits = false;

	for (size_t i = 0; i < live->channel_count; i++) {
		const struct op_channel *channel = &live->channels[i];

		if (channel->hook != OP_BPF_AT_OVERFLOW ||
		    channel->attr.type != PERF_TYPE_SOFTWARE ||
		    channel->attr.config != PERF_COUNT_SW_CONTEXT_SWITCHES)
			continue;
		if (channel->evsel->class != OP_EVENT_OFF_CPU)
			return false;
		has_waits |= channel->evsel->kernel;
	}
	return has_waits;
}

static struct op_bpf_sampler *new_sampler(const struct op_live *live)
{
	struct op_bpf_plan plan = {
		.cpu_end = live->cpu_end,
		.depth = live->plan.adapts_copy ? live->plan.depth : 0,
		.guessed_bytes = live->copy_bytes,
		.has_bystanders = live->plan.pid_count,
		.draws_waits = op_live_draws_waits(live),
		.samples_each_hit = true,
		.timer_tag = live->timer_tag,
	};

	for (size_t i = 0; i < live->channel_count; i++) {
		const struct op_channel *channel = &live->channels[i];

		if (!channel->evsel || channel->hook != OP_BPF_AT_OVERFLOW)
			continue;
		plan.samples_each_hit &= channel->samples_each_hit;
		if (channel->evsel->class == OP_EVENT_IBS)
			plan.ibs_types |= UINT64_C(1) << channel->attr.type % 64;
	}
	return op_bpf_sampler_new(&plan);
}

bool op_live_load_bpf(struct op_live *live, enum op_bpf_hook hook)
{
	if (live->tried_hooks >> hook & 1)
		return live->bpf && op_bpf_sampler_program(live->bpf, hook) >= 0;
	live->tried_hooks |= 1U << hook;
	if (!live->pairing && (live->pairing = malloc(OP_BPF_HOOKS * sizeof(*live->pairing))))
		op_live_forget_bpf_records(live);
	struct op_bpf_sampler *sampler = live->bpf ?: live->pairing ? new_sampler(live) : NULL;

	if (!sampler) {
		op_error_set(&live->no_bpf, ENOMEM, "there was no memory for BPF");
		return false;
	}
	if (op_bpf_sampler_load(sampler, hook, &live->no_bpf) == 0) {
		live->bpf = sampler;
		return true;
	}
	if (!live->bpf)
		op_bpf_sampler_free(sampler);
	return false;
}

int op_live_open_bpf_output(struct op_live *live, uint32_t cpu)
{
	const struct op_ring *ring = &live->cpus[cpu].samples;
	struct perf_event_attr attr = op_dummy_attr();
	uint64_t id;

	if (!live->bpf || !ring->page)
		return 0;
	attr.config = PERF_COUNT_SW_BPF_OUTPUT;
	attr.disabled = 0;
	attr.sample_period = 1;
	attr.sample_id_all = 1;
	attr.sample_type = OP_BPF_SAMPLE_TYPE | (live->has_ids ? PERF_SAMPLE_IDENTIFIER : 0);
	live->bpf_output = (struct op_channel){ .attr = attr, .role = OP_ROLE_EVSEL };

	AUTO_CLOSE int fd = op_perf_open(&attr, -1, (int)cpu, -1, 0);

	if (fd < 0)
		return fd;
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ||
	    ioctl(fd, PERF_EVENT_IOC_ID, &id) < 0)
		return op_negative(errno);
	/* A LOST record has the id of whichever event writes next. */
	if (live->has_ids && !op_map_put(&live->channel_by_id, id, &live->bpf_output))
		return -ENOMEM;
	return op_bpf_sampler_set_output(live->bpf, cpu, op_take_fd(&fd));
}

int op_live_attach_bpf(const struct op_live *live, const struct op_channel *channel, int fd)
{
	if (channel->has_bpf && channel->hook == OP_BPF_AT_OVERFLOW &&
	    ioctl(fd, PERF_EVENT_IOC_SET_BPF, op_bpf_sampler_program(live->bpf, channel->hook)) < 0)
		return op_negative(errno);
	return 0;
}
