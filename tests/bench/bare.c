/*
 * bare flat|fp|dwarf COMMAND...: the least that any profiler must do. It samples each page fault
 * of the command, hashes each sample's address or chain into a table of counts, and prints how
 * many samples it kept. It does not order, name or unwind them, and leaves stack bytes unread.
 */
#include <errno.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/table.h"
#include "tests/bench/held.h"

enum {
	MAX_CPUS = 1024,
	COUNTS = 1 << 14,
	FIXED_WORDS = 4, /* header, address, task and time */
};

struct reader {
	struct perf_event_attr attr;
	struct perf_event_mmap_page *rings[MAX_CPUS];
	struct pollfd polls[MAX_CPUS];
	nfds_t ring_count;
	uint64_t counts[COUNTS];
};

static void drain(struct reader *reader, struct perf_event_mmap_page *ring)
{
	const uint64_t *words = (const uint64_t *)ring + ring->data_offset / 8;
	const uint64_t mask = ring->data_size / 8 - 1;
	const uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);
	struct perf_event_header header;

	for (uint64_t at = ring->data_tail / 8; at < head / 8; at += header.size / 8) {
		memcpy(&header, &words[at & mask], sizeof(header));
		if (header.type != PERF_RECORD_SAMPLE)
			continue;
		uint64_t hash = op_hash_mix(words[(at + 1) & mask], words[(at + 2) & mask]);

		if (reader->attr.sample_type & PERF_SAMPLE_CALLCHAIN)
			for (uint64_t i = words[(at + FIXED_WORDS) & mask]; i; i--)
				hash = hash * 31 + words[(at + FIXED_WORDS + i) & mask];
		reader->counts[hash % COUNTS]++;
	}
	__atomic_store_n(&ring->data_tail, head, __ATOMIC_RELEASE);
}

static void open_rings(struct reader *reader, pid_t pid, size_t ring_bytes)
{
	for (int cpu = 0; cpu < MIN(sysconf(_SC_NPROCESSORS_CONF), MAX_CPUS); cpu++) {
		const int fd = (int)syscall(SYS_perf_event_open, &reader->attr, pid, cpu, -1,
		                            PERF_FLAG_FD_CLOEXEC);

		if (fd < 0 && errno == ENODEV)
			continue;
		require(fd >= 0, "perf_event_open");
		void *ring = mmap(NULL, (size_t)sysconf(_SC_PAGESIZE) + ring_bytes,
		                  PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

		require(ring != MAP_FAILED, "mmap");
		reader->rings[reader->ring_count] = ring;
		reader->polls[reader->ring_count++] = (struct pollfd){ fd, POLLIN };
	}
}

int main(int argc, char **argv)
{
	static struct reader reader = {
		.attr = { .type = PERF_TYPE_SOFTWARE,
		          .size = sizeof(struct perf_event_attr),
		          .config = PERF_COUNT_SW_PAGE_FAULTS,
		          .sample_period = 1,
		          .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		          .disabled = 1,
		          .inherit = 1,
		          .enable_on_exec = 1 },
	};
	uint64_t kept = 0;
	int status;
	int gate;

	require(argc > 2, "usage: bare flat|fp|dwarf COMMAND...");
	const bool copies = strcmp(argv[1], "dwarf") == 0;
	const pid_t child = start_held(argv + 2, &gate);

	if (strcmp(argv[1], "flat") != 0)
		reader.attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
	if (copies) {
		reader.attr.sample_type |= PERF_SAMPLE_STACK_USER;
		reader.attr.sample_stack_user = 8 * KIB;
	}
	open_rings(&reader, child, copies ? 4 * MIB : 512 * KIB);
	close(gate);
	do {
		require(poll(reader.polls, reader.ring_count, -1) > 0, "poll");
		for (nfds_t i = 0; i < reader.ring_count; i++)
			drain(&reader, reader.rings[i]);
	} while (!(reader.polls[0].revents & POLLHUP));
	require(waitpid(child, &status, 0) == child, "waitpid");
	for (size_t i = 0; i < COUNTS; i++)
		kept += reader.counts[i];
	printf("%llu\n", (unsigned long long)kept);
	return status != 0;
}
