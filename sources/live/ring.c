#include "sources/live/ring.h"

#include <sys/mman.h>

#include "base/error.h"
#include "pmu/perf_open.h"

struct perf_event_attr op_dummy_attr(void)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
}

int op_ring_open(struct op_ring *ring, uint32_t cpu, size_t size, size_t watermark)
{
	const size_t page = (size_t)getpagesize();
	struct perf_event_attr attr = op_dummy_attr();

	attr.watermark = 1;
	attr.wakeup_watermark = (uint32_t)watermark;

	/* On our own thread, so that it needs no privilege and outlives every target. */
	AUTO_CLOSE int fd = op_perf_open(&attr, 0, (int)cpu, -1, 0);

	if (fd < 0)
		return fd == -EPERM ? -EACCES : fd;
	uint8_t *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return op_negative(errno);
	*ring = (struct op_ring){
		.fd = op_take_fd(&fd),
		.page = (struct perf_event_mmap_page *)memory,
		.data = memory + page,
		.size = size,
	};
	return 0;
}

void op_ring_close(struct op_ring *ring)
{
	if (ring->page)
		munmap(ring->page, (size_t)getpagesize() + ring->size);
	op_close(&ring->fd);
	*ring = (struct op_ring){ .fd = -1 };
}
