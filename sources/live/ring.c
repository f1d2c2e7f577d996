#include "sources/live/ring.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/cpuset.h"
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

/* Any record will do, and a thread's new name is one that needs no privilege. */
static int write_a_record(const struct op_ring *ring, uint32_t cpu)
{
	struct perf_event_attr attr = op_dummy_attr();
	const size_t set_size = CPU_ALLOC_SIZE(OP_MAX_CPUS);
	cpu_set_t before[OP_MAX_CPUS / CPU_SETSIZE] = { 0 };
	cpu_set_t only[OP_MAX_CPUS / CPU_SETSIZE] = { 0 };
	char name[16] = "";

	attr.disabled = 0;
	attr.comm = 1;
	CPU_SET_S(cpu, set_size, only);

	AUTO_CLOSE int fd = op_perf_open(&attr, 0, (int)cpu, -1, 0);

	if (fd < 0)
		return fd;
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 || prctl(PR_GET_NAME, name) < 0 ||
	    sched_getaffinity(0, set_size, before) < 0 || sched_setaffinity(0, set_size, only) < 0)
		return op_negative(errno);
	prctl(PR_SET_NAME, name);
	sched_setaffinity(0, set_size, before);
	return 0;
}

/* The kernel tells of a loss only before the next record. */
int64_t op_ring_untold_losses(struct op_ring *ring, uint32_t cpu,
                              uint64_t scratch[OP_RECORD_MAX / 8])
{
	const int result = write_a_record(ring, cpu);

	if (result < 0 || !op_ring_begin(ring))
		return result < 0 ? result : -EIO;
	struct op_cursor first = op_ring_peek(ring, scratch);
	const uint32_t type = op_cursor_u32(&first);

	ring->tail = ring->head;
	op_cursor_take(&first, sizeof(struct perf_event_header) - sizeof(type) + sizeof(uint64_t));
	return type == PERF_RECORD_LOST ? (int64_t)op_cursor_u64(&first) : 0;
}
