#include "sources/readers/switches.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/vector.h"
#include "pmu/perf_open.h"
#include "proc/thread_list.h"
#include "sources/live/ring.h"

/* Its size is a power of two, so that none wraps and a ring can be read backwards. */
struct record {
	struct perf_event_header header;
	uint32_t pid;
	uint32_t tid;
	uint64_t time;
	uint64_t cpu;
};

/* Each ring has one page of records, which the kernel overwrites, as it is mapped read-only. */
struct op_switches {
	size_t page;
	uint32_t cpu_end;
	struct ring {
		int fd;
		const struct perf_event_mmap_page *control; /* NULL if there is none */
	} rings[];
};

struct op_switch_events {
	uint32_t owners;
	uint64_t opened_at;
	OP_VECTOR(int) fds;
};

static int open_ring(struct ring *ring, uint32_t cpu, size_t page)
{
	struct perf_event_attr attr = op_dummy_attr();
	AUTO_CLOSE int fd = op_perf_open(&attr, 0, (int)cpu, -1, 0);

	if (fd < 0)
		return fd;
	const void *memory = mmap(NULL, 2 * page, PROT_READ, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return op_negative(errno);
	*ring = (struct ring){ op_take_fd(&fd), memory };
	return 0;
}

int op_switches_new(struct op_switches **switches, const struct op_cpuset *cpus)
{
	const uint32_t cpu_end = op_cpuset_end(cpus);
	struct op_switches *made = calloc(1, sizeof(*made) + cpu_end * sizeof(struct ring));
	int result = 0;

	if (!made)
		return -ENOMEM;
	made->page = (size_t)getpagesize();
	made->cpu_end = cpu_end;
	for (uint32_t cpu = 0; cpu < cpu_end && result == 0; cpu++)
		if (op_cpuset_has(cpus, cpu))
			result = open_ring(&made->rings[cpu], cpu, made->page);
	if (result < 0)
		op_switches_free(made);
	else
		*switches = made;
	return result;
}

void op_switches_free(struct op_switches *switches)
{
	for (uint32_t cpu = 0; switches && cpu < switches->cpu_end; cpu++) {
		if (!switches->rings[cpu].control)
			continue;
		munmap((void *)switches->rings[cpu].control, 2 * switches->page);
		close(switches->rings[cpu].fd);
	}
	free(switches);
}

/* A thread that has some of its events must have all, or it could run unseen. */
static int open_thread(struct op_switch_events *events, const struct op_switches *switches, int tid)
{
	struct perf_event_attr attr = op_dummy_attr();

	attr.disabled = 0;
	attr.inherit = attr.context_switch = attr.sample_id_all = 1;
	attr.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
	for (uint32_t cpu = 0; cpu < switches->cpu_end; cpu++) {
		if (!switches->rings[cpu].control)
			continue;
		AUTO_CLOSE int fd = op_perf_open(&attr, tid, (int)cpu, -1, 0);

		if (fd < 0)
			return fd;
		if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, switches->rings[cpu].fd) < 0)
			return op_negative(errno);
		if (!OP_VECTOR_PUSH(&events->fds, fd))
			return -ENOMEM;
		op_take_fd(&fd);
	}
	return 0;
}

int op_switch_events_new(struct op_switch_events **events, const struct op_switches *switches,
                         uint32_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/task", pid);

	AUTO_CLOSEDIR DIR *threads = opendir(path);
	struct op_switch_events *made = threads ? calloc(1, sizeof(*made)) : NULL;

	if (!made)
		return errno == ENOENT ? -ESRCH : op_negative(errno);
	made->owners = 1;
	AUTO_THREAD_LIST struct op_thread_list list = { 0 };
	int result = op_thread_list_read(&list, threads);

	for (size_t i = 0; result == 0 && i < list.tids.count; i++)
		if ((result = open_thread(made, switches, (int)list.tids.items[i])) == -ESRCH)
			result = 0;
	made->opened_at = op_now();
	if (result < 0)
		op_switch_events_put(made);
	else
		*events = made;
	return result;
}

struct op_switch_events *op_switch_events_inherit(struct op_switch_events *events, uint64_t time)
{
	if (!events || time <= events->opened_at)
		return NULL;
	events->owners++;
	return events;
}

void op_switch_events_put(struct op_switch_events *events)
{
	if (!events || --events->owners)
		return;
	for (size_t i = 0; i < events->fds.count; i++)
		close(events->fds.items[i]);
	free(events->fds.items);
	free(events);
}

static uint64_t head_of(const struct ring *ring)
{
	return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

/* Copies the record that ends at `end`. Returns false if it may have been overwritten. */
static bool read_before(const struct op_switches *switches, const struct ring *ring, uint64_t end,
                        struct record *record)
{
	const uint8_t *data = (const uint8_t *)ring->control + switches->page;

	memcpy(record, data + (end - sizeof(*record)) % switches->page, sizeof(*record));
	return head_of(ring) - end < switches->page / 2 &&
	       record->header.type == PERF_RECORD_SWITCH;
}

bool op_switches_last_preemption(const struct op_switches *switches, uint32_t cpu,
                                 struct op_preemption *preemption)
{
	const struct ring *ring = &switches->rings[cpu];
	const uint64_t head = head_of(ring);
	struct record last;

	if (!head || !read_before(switches, ring, head, &last))
		return false;
	*preemption = (struct op_preemption){ last.time, last.pid, last.tid };
	return last.header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
}

bool op_switches_still_preempted(const struct op_switches *switches,
                                 const struct op_preemption *preemption, uint64_t until)
{
	for (uint32_t cpu = 0; cpu < switches->cpu_end; cpu++) {
		const struct ring *ring = &switches->rings[cpu];
		struct record record;

		for (uint64_t end = ring->control ? head_of(ring) : 0; end; end -= sizeof(record)) {
			if (!read_before(switches, ring, end, &record))
				return false;
			if (record.time <= preemption->time)
				break;
			if (record.tid == preemption->tid && record.time <= until)
				return false;
		}
	}
	return true;
}
