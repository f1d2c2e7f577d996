#include "sources/threads/one_sample.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/cursor.h"
#include "base/error.h"
#include "base/frame.h"

enum {
	DATA_BYTES = 64 << 10,
	PERIOD_NS = 100000,
};

static size_t ring_bytes(void)
{
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);

	return page + MAX(page, DATA_BYTES);
}

static int open_event(uint32_t tid, uint64_t regs_mask, bool kernel)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = PERIOD_NS,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
		               PERF_SAMPLE_STACK_USER,
		.disabled = true,
		.exclude_kernel = !kernel,
		.exclude_callchain_kernel = !kernel,
		.exclude_callchain_user = true,
		.wakeup_events = 1,
		.sample_regs_user = regs_mask,
		.sample_stack_user = OP_MAX_STACK_BYTES,
	};
	const long fd = syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? op_negative(errno) : (int)fd;
}

int op_one_sample_open(struct op_one_sample *event, uint32_t tid, uint64_t regs_mask)
{
	AUTO_CLOSE int fd = open_event(tid, regs_mask, true);

	if (fd == -EACCES || fd == -EPERM)
		fd = open_event(tid, regs_mask, false);
	if (fd < 0)
		return fd;
	void *ring = mmap(NULL, ring_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (ring == MAP_FAILED)
		return op_negative(errno);
	*event = (struct op_one_sample){ op_take_fd(&fd), ring, regs_mask };
	/* The event turns itself off after that many samples. */
	if (ioctl(event->fd, PERF_EVENT_IOC_REFRESH, 1) == 0)
		return 0;
	const int result = op_negative(errno);

	op_one_sample_close(event);
	return result;
}

bool op_one_sample_take(const struct op_one_sample *event, struct op_sample *sample)
{
	const struct perf_event_mmap_page *page = event->ring;
	const uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
	struct op_cursor data = op_cursor_over((const char *)page + page->data_offset,
	                                       (size_t)MIN(head, page->data_size));
	struct op_capture *capture = &sample->capture;
	struct perf_event_header header = { 0 };

	op_cursor_copy(&data, &header, sizeof(header));
	if (header.type != PERF_RECORD_SAMPLE)
		return false;
	sample->flags = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL
	                        ? OP_SAMPLE_KERNEL
	                        : 0;
	sample->pc = op_cursor_u64(&data);
	*capture = (struct op_capture){ .chain_count = (uint32_t)op_cursor_u64(&data) };
	capture->chain =
		(const void *)op_cursor_take(&data, capture->chain_count * sizeof(uint64_t));
	capture->regs_abi = (uint32_t)op_cursor_u64(&data);
	capture->reg_count =
		capture->regs_abi ? (uint32_t)__builtin_popcountll(event->regs_mask) : 0;
	capture->regs = (const void *)op_cursor_take(&data, capture->reg_count * sizeof(uint64_t));

	const uint64_t room = op_cursor_u64(&data);

	capture->stack = op_cursor_take(&data, room);
	const uint64_t copied = room ? op_cursor_u64(&data) : 0;

	capture->stack_size = (uint32_t)MIN(copied, room);
	capture->copy_end = copied < room ? OP_COPY_UNREADABLE : OP_COPY_LIMIT;
	return !data.failed;
}

void op_one_sample_close(struct op_one_sample *event)
{
	if (!event->ring)
		return;
	munmap(TAKE(event->ring), ring_bytes());
	op_close(&event->fd);
}
