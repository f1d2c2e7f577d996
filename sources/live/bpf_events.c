/* Connects events to the BPF sampler as they are opened. */
#include <sys/ioctl.h>

#include "pmu/perf_open.h"
#include "sources/live/internal.h"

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
