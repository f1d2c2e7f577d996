#include "sources/live/inheritance.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "pmu/perf_open.h"
#include "sources/live/process_tree.h"
#include "sources/live/ring.h"
#include "sources/threads/procfs.h"

/* More CPU time than one clone() takes: this, and some for each page whose entry a fork copies. */
#define CLONE_NS (250 * NS_PER_MS)
#define CLONE_NS_PER_PAGE 50
/* A thread that gets too little CPU time to tell is waited for this long. */
#define MAX_SETTLE_NS (2 * NS_PER_SEC)
#define WITNESS_PERIOD_NS (100 * NS_PER_US)
/* Records of one tid this close together tell of one fork, not of a reused id. */
#define SAME_FORK_NS (250 * NS_PER_MS)

static size_t witness_bytes(void)
{
	return 2 * (size_t)getpagesize();
}

/* Its ring keeps the event open. If this fails, the thread is waited for longer. */
static void open_witness(struct op_inheritance *inheritance, struct op_target_thread *thread)
{
	struct perf_event_attr attr = op_dummy_attr();

	attr.config = PERF_COUNT_SW_TASK_CLOCK;
	attr.sample_period = WITNESS_PERIOD_NS;

	AUTO_CLOSE int fd = op_perf_open(&attr, (int)thread->tid, -1, -1, 0);
	void *ring =
		fd < 0 ? MAP_FAILED : mmap(NULL, witness_bytes(), PROT_READ, MAP_SHARED, fd, 0);

	if (ring == MAP_FAILED)
		return;
	thread->witness = ring;
	inheritance->witness_room -= witness_bytes();
	ioctl(fd, PERF_EVENT_IOC_REFRESH, 1);
}

static void close_witness(struct op_inheritance *inheritance, struct op_target_thread *thread)
{
	if (!thread->witness)
		return;
	munmap(TAKE(thread->witness), witness_bytes());
	inheritance->witness_room += witness_bytes();
}

static void settle(struct op_inheritance *inheritance, struct op_target_thread *thread,
                   uint64_t time)
{
	thread->settled_at = time;
	close_witness(inheritance, thread);
}

struct op_target_thread *op_inheritance_thread(struct op_inheritance *inheritance, uint32_t pid,
                                               uint32_t tid)
{
	struct op_target_thread *thread = op_map_get(&inheritance->by_tid, tid);

	if (thread)
		return thread;
	if (!(thread = op_arena_alloc(&inheritance->arena, sizeof(*thread))))
		return NULL;
	*thread = (struct op_target_thread){ .pid = pid, .tid = tid };
	if (!OP_VECTOR_PUSH(&inheritance->threads, thread) ||
	    !op_map_put(&inheritance->by_tid, tid, thread))
		return NULL;
	return thread;
}

enum op_coverage op_inheritance_of_fork(struct op_inheritance *inheritance,
                                        const struct op_sideband *fork,
                                        struct op_target_thread **root)
{
	const struct op_target_thread *child = op_map_get(&inheritance->by_tid, fork->tid);
	struct op_target_thread *parent = op_map_get(&inheritance->by_tid, fork->parent.tid);

	/* Each event that asks for forks writes its own record, and the first has told all. */
	if (!parent || (child && child->forked_at && fork->time - child->forked_at < SAME_FORK_NS))
		return OP_COVERAGE_NONE;
	*root = parent->root;
	if (parent->coverage != OP_COVERAGE_OWN)
		return parent->coverage;
	if (fork->time < parent->first_open)
		return OP_COVERAGE_NONE;
	if (parent->settled_at && fork->time > parent->settled_at)
		return OP_COVERAGE_INHERITED;
	if (fork->time > parent->last_open)
		settle(inheritance, parent, fork->time);
	return OP_COVERAGE_DOUBTFUL;
}

void op_inheritance_take_switch(struct op_inheritance *inheritance,
                                const struct op_sideband *sideband)
{
	struct op_target_thread *thread = op_map_get(&inheritance->by_tid, sideband->tid);

	if (thread && thread->coverage == OP_COVERAGE_DOUBTFUL &&
	    sideband->time > inheritance->switches_from)
		thread->coverage = OP_COVERAGE_INHERITED;
}

void op_inheritance_uncover(struct op_inheritance *inheritance, const struct op_target_thread *root)
{
	for (size_t i = 0; i < inheritance->threads.count; i++) {
		struct op_target_thread *thread = inheritance->threads.items[i];

		if (root && thread->root != root)
			continue;
		close_witness(inheritance, thread);
		thread->coverage = OP_COVERAGE_NONE;
		thread->root = NULL;
		thread->has_sentinel = false;
		thread->wants_sentinel = root;
	}
}

void op_inheritance_free(struct op_inheritance *inheritance)
{
	op_inheritance_uncover(inheritance, NULL);
	free(inheritance->threads.items);
	op_map_free(&inheritance->by_tid);
	op_arena_free(&inheritance->arena);
}

static int read_thread_line(const struct op_target_thread *thread, const char *file, char *line,
                            size_t size)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%u/task/%u/%s", thread->pid, thread->tid, file);
	return op_read_line(AT_FDCWD, path, line, size);
}

static bool is_fork(int32_t call)
{
#ifdef SYS_fork
	if (call == SYS_fork || call == SYS_vfork)
		return true;
#endif
	return call == SYS_clone || call == SYS_clone3;
}

/* The calls of a 32-bit program have other numbers. */
static bool sleeps_outside_clone(struct op_target_thread *thread)
{
	struct op_thread_view view = { .syscall = -1 };
	char line[256];

	if (thread->hides_syscall)
		return false;
	const int result = read_thread_line(thread, "syscall", line, sizeof(line));

	/* Yama logs each refusal. */
	thread->hides_syscall = result == -EPERM || result == -EACCES;
	return result == 0 && op_thread_parse_syscall(op_cursor_over(line, strlen(line)), &view) &&
	       view.known == OP_REGISTERS_SP_AND_PC && !view.is_32_bit && !is_fork(view.syscall);
}

/* Inside clone() a thread runs in the kernel, or sleeps uninterruptibly. */
static bool is_outside_clone(struct op_target_thread *thread, char state)
{
	if (thread->witness && __atomic_load_n(&thread->witness->data_head, __ATOMIC_ACQUIRE))
		return true;
	return state == 'D' ? sleeps_outside_clone(thread) : state != 'R';
}

/* For a thread that stays in the kernel, as one that runs a guest does, or off the CPUs. */
static bool has_waited_enough(struct op_target_thread *thread, uint64_t resident_pages)
{
	char line[80];
	const uint64_t runtime = read_thread_line(thread, "schedstat", line, sizeof(line)) < 0
	                                 ? 0
	                                 : strtoull(line, NULL, 10);

	thread->runtime = thread->runtime ?: runtime;
	return runtime > thread->runtime + CLONE_NS + resident_pages * CLONE_NS_PER_PAGE ||
	       op_now() - thread->last_open > MAX_SETTLE_NS;
}

void op_inheritance_observe(struct op_inheritance *inheritance, struct op_target_thread *thread)
{
	struct op_task_stat stat = { .state = 'R' };
	const int result = op_task_stat_read(thread->pid, thread->tid, &stat);

	thread->gone |= result == -ESRCH || stat.state == 'Z' || stat.state == 'X';
	if (thread->coverage != OP_COVERAGE_OWN)
		return;
	if (thread->gone || is_outside_clone(thread, stat.state) ||
	    has_waited_enough(thread, stat.resident_pages))
		settle(inheritance, thread, op_now());
	else if (!thread->witness && inheritance->witness_room >= witness_bytes())
		open_witness(inheritance, thread);
}
