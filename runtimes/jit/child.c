#include "runtimes/jit/child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "elf/worker_protocol.h"
#include "elf/worker_spawn.h"
#include "proc/memory.h"
#include "proc/task.h"
#include "runtimes/jit/kinds.h"

enum {
	SHARED_BYTES = OP_JIT_QUESTION_BYTES + OP_JIT_ANSWER_BYTES,
	LAST_WAIT_MS = 100,
};

struct reaping {
	struct op_work job;
	pid_t pid;
	int socket;
};

/* A reader that is stuck in its target's memory keeps another from being started for it. */
static uint64_t queue_of(const struct op_jit_child *child)
{
	return op_queue_key(OP_QUEUE_JIT, UINT64_C(1) << 48 | child->target);
}

static bool maps_runtime(const struct op_proc *proc, enum op_jit_kind kind)
{
	for (size_t i = 0; i < proc->maps.count; i++)
		if (op_jit_kind_of(proc->maps.items[i].path) == kind)
			return true;
	return false;
}

/*
 * The descriptor stays with one address space, whatever becomes of the pid. The process is looked
 * at afterwards, so that one which has only inherited the pid is never read. Nor is a program that
 * it has run since: that may be setuid, and what the reader is asked was chosen by the old one.
 */
static int open_memory(struct op_jit_child *child, uint32_t tid)
{
	CLEANUP(op_proc_free) struct op_proc proc = { 0 };
	char path[64];

	snprintf(path, sizeof(path), "/proc/%u/task/%u/mem", child->target, tid);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	int opened = fd < 0 ? op_negative(errno) : 0;

	if (opened == -EACCES && (fd = op_proc_borrow_memory(tid)) >= 0)
		opened = 0;
	const int result =
		op_proc_read(&proc, child->target, OP_PROC_IDS | OP_PROC_THREADS | OP_PROC_CODE);

	if (result < 0 || proc.started > child->time)
		return result < 0 ? result : -ESRCH;
	/* A first thread that has exited before the others has no memory. */
	if (proc.status.dead && tid == child->target)
		return proc.live_tid ? open_memory(child, proc.live_tid) : -ESRCH;
	child->uid = proc.status.uid;
	child->started = proc.started;
	if (opened < 0 || proc.maps_denied)
		return opened ?: -EACCES;
	return maps_runtime(&proc, child->setup.kind) ? op_take_fd(&fd) : -ESRCH;
}

int op_jit_child_open_memory(struct op_jit_child *child)
{
	return open_memory(child, child->target);
}

static int start_reader(struct op_jit_child *child, int memory)
{
	AUTO_CLOSE int file = memfd_create("oprofilefs-reader", MFD_CLOEXEC);

	if (file < 0 || ftruncate(file, SHARED_BYTES) < 0)
		return errno == EFBIG ? -EDQUOT : op_negative(errno);
	uint8_t *shared = mmap(NULL, SHARED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

	if (shared == MAP_FAILED)
		return op_negative(errno);
	child->shared = shared;
	child->socket =
		op_worker_spawn(&(struct op_worker_program){ "runtimes/jit", "oprofilefs-reader" },
	                        &child->pid, NULL);
	return child->socket < 0 ? child->socket
	                         : op_worker_send(child->socket, &child->setup,
	                                          sizeof(child->setup), (int[]){ memory, file }, 2);
}

static void start(struct op_async *async)
{
	struct op_jit_child *child = CONTAINER_OF(async, struct op_jit_child, async);
	AUTO_CLOSE int memory = op_jit_child_open_memory(child);

	if (memory < 0) {
		child->cause = op_cause_of_proc(memory) ?: OP_CAUSE_PROCESS_GONE;
		return;
	}
	if (child->uid != child->hints_uid)
		child->setup.hints = (struct op_jit_hints){ 0 };
	const int result = start_reader(child, memory);

	child->cause = !result             ? OP_CAUSE_NONE
	               : result == -EAGAIN ? OP_CAUSE_NO_PROCESS
	                                   : op_shortage(result) ?: OP_CAUSE_JIT_NO_READER;
}

/* The socket hangs up as the reader exits. Unless `may_block`, a stuck one is left a zombie. */
static void reap(pid_t pid, int socket, bool may_block)
{
	struct pollfd end = { .fd = socket };
	const bool gone = may_block || TEMP_FAILURE_RETRY(poll(&end, 1, LAST_WAIT_MS)) > 0;

	TEMP_FAILURE_RETRY(waitpid(pid, NULL, gone ? 0 : WNOHANG));
	close(socket);
}

static void run_reaping(struct op_work *job, bool cancelled)
{
	AUTO_FREE struct reaping *reaping = CONTAINER_OF(job, struct reaping, job);

	reap(reaping->pid, reaping->socket, !cancelled);
}

static void end(struct op_async *async)
{
	struct op_jit_child *child = CONTAINER_OF(async, struct op_jit_child, async);

	if (child->shared)
		munmap(child->shared, SHARED_BYTES);
	if (child->socket < 0)
		return;
	kill(child->pid, SIGKILL);
	struct reaping *reaping = malloc(sizeof(*reaping));

	if (reaping)
		*reaping =
			(struct reaping){ { run_reaping, child->uid }, child->pid, child->socket };
	if (!reaping ||
	    !op_workqueue_submit(async->symbolizer->workqueue, queue_of(child), &reaping->job)) {
		free(reaping);
		reap(child->pid, child->socket, false);
	}
}

struct op_jit_child *op_jit_child_start(struct op_symbolizer *symbolizer, uint32_t target,
                                        uint64_t time, struct op_jit_setup setup,
                                        uint32_t hints_uid)
{
	struct op_jit_child *child = malloc(sizeof(*child));

	if (!child)
		return NULL;
	*child = (struct op_jit_child){ .async = { .work = start, .clear = end },
		                        .setup = setup,
		                        .hints_uid = hints_uid,
		                        .target = target,
		                        .time = time,
		                        .cause = OP_CAUSE_NO_THREAD,
		                        .socket = -1 };
	op_async_send(&child->async, symbolizer, queue_of(child));
	return child;
}

uint64_t op_jit_child_cpu_ns(const struct op_jit_child *child)
{
	clockid_t clock;

	return clock_getcpuclockid(child->pid, &clock) ? 0 : op_clock_ns(clock);
}
