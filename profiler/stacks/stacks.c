/* Takes snapshots of a few processes at a time, and unwinds them with an op_tasks of its own. */
#include "profiler/stacks/stacks.h"

#include <poll.h>

#include "base/thread.h"
#include "proc/timed_read.h"
#include "profiler/confine.h"
#include "profiler/settings/pids.h"
#include "profiler/stacks/format.h"
#include "profiler/stacks/snapshot.h"
#include "profiler/stacks/targets.h"
#include "runtimes/walker/client.h"
#include "unwind/native.h"

enum {
	AT_ONCE = 8,
	POLL_MS = 20,
	WHOLE = OP_SNAPSHOT_MEMORY | OP_SNAPSHOT_CHASE,
};

#define MAX_BYTES (256 * MIB)

/* How long a process may take to be read: in any case, and for each thread. */
static const uint64_t answer_ns = 3 * NS_PER_SEC;
static const uint64_t thread_ns = 500 * NS_PER_US;
/* How long all of a process's frames may wait for unwind tables and readers. */
static const uint64_t resolve_ns = 30 * NS_PER_SEC;

struct op_stacks_request {
	struct op_settings settings;
	struct op_limits limits;
	struct op_symbolizer *symbolizer;
	uint64_t worker_cpu_ns;
};

struct collector {
	struct op_symbolizer *symbolizer;
	const struct op_limits *limits;
	int wake_fd;
	uint64_t worker_cpu_ns;
	struct op_tasks *tasks;
	struct op_snapshotter *snapshotter;
	struct op_dump dump;
	struct op_stack_trace trace;
};

struct process {
	struct op_pid id;
	uint64_t program; /* as it was before its mappings were read */
	struct op_snapshot *snapshot;
	bool stalled;
	bool replaced; /* it has called exec */
};

/* Returns a hash of the auxiliary vector, which each exec makes anew. */
static uint64_t program_of(uint32_t pid)
{
	AUTO_TEXT struct op_text vector = { 0 };

	op_proc_timed_read(pid, "auxv", &vector);
	return op_hash_bytes(op_text_string(&vector), vector.size);
}

static bool start(struct collector *collector, struct process *process, uint32_t flags)
{
	op_snapshot_free(process->snapshot);
	process->snapshot = op_snapshot_start(collector->snapshotter, collector->tasks,
	                                      process->id.pid, 0, flags);
	return process->snapshot;
}

static bool has_answered(const struct collector *collector, struct op_snapshot *snapshot)
{
	const uint64_t allowed = answer_ns + op_tasks_alive(collector->tasks) * thread_ns;

	/* It may have been waiting for a thread until now. */
	return op_snapshot_wait(snapshot, MAX(snapshot->async.queued_at + allowed,
	                                      op_now() + allowed / AT_ONCE)) &&
	       snapshot->result != -EAGAIN;
}

/* Without its memory or its mappings, a process still has states and kernel frames. */
static int await_snapshot(struct collector *collector, struct process *process)
{
	process->stalled = !has_answered(collector, process->snapshot);
	if (process->snapshot->interpreter.language)
		collector->worker_cpu_ns +=
			process->stalled ? OP_WALKER_LIFE_NS : process->snapshot->worker_cpu_ns;
	process->replaced = !process->stalled && program_of(process->id.pid) != process->program;
	if (process->stalled || process->replaced) {
		if (!start(collector, process, 0))
			return -ENOMEM;
		if (!has_answered(collector, process->snapshot))
			return -ETIMEDOUT;
	}
	return process->snapshot->result;
}

/* Asks JIT readers about this thread and those after it, and waits for them or for an index. */
static void await_frames(struct collector *collector, const struct op_snapshot *snapshot, size_t at)
{
	struct op_jit_readers *readers = op_tasks_jit_readers(collector->tasks);
	const uint64_t time = snapshot->threads.items[at].sample.time;

	if (op_jit_readers_begin_round(readers, time)) {
		for (size_t i = at; i < snapshot->threads.count && !readers->refused; i++)
			op_tasks_look_ahead(collector->tasks, &snapshot->threads.items[i].sample,
			                    &collector->trace);
		op_jit_readers_send(readers, 0);
	}
	const uint64_t now = op_now();
	const uint64_t due = op_jit_readers_due(readers, time);
	const uint64_t ms = due > now ? (due - now) / NS_PER_MS + 1 : 1;

	poll(&(struct pollfd){ collector->wake_fd, POLLIN }, 1, (int)MIN(ms, POLL_MS));
	op_eventfd_clear(collector->wake_fd);
	op_jit_readers_collect(readers, time);
}

static void resolve(struct collector *collector, const struct op_snapshot *snapshot, size_t at,
                    uint64_t deadline)
{
	struct op_sample sample = snapshot->threads.items[at].sample;
	const struct op_task *task;
	int result = -ENODATA;

	/* No cgroup's path is shown, so none is waited for. */
	sample.cgroup = 0;
	while (sample.pc &&
	       (result = op_tasks_resolve(collector->tasks, &sample, op_now() < deadline, &task,
	                                  &collector->trace)) == -EAGAIN)
		await_frames(collector, snapshot, at);
	if (result < 0)
		collector->trace.count = 0;
}

static enum op_dump_gap gap_of(const struct process *process,
                               const struct op_snapshot_thread *thread,
                               const struct op_stack_trace *trace)
{
	const bool is_cut = trace->count && trace->frames[trace->count - 1].role == OP_FRAME_CUT;

	if (process->stalled)
		return OP_GAP_STALLED;
	if (thread->view.refused || thread->memory_error == -EPERM)
		return OP_GAP_REFUSED;
	if (thread->memory_error == -EDQUOT)
		return OP_GAP_NO_ROOM;
	if (thread->walk_failed)
		return OP_GAP_NO_WALKER;
	if (thread->moved && !trace->count && !process->replaced)
		return OP_GAP_NOT_CAUGHT;
	return is_cut && thread->view.known == OP_REGISTERS_SP_AND_PC ? OP_GAP_FEW_REGISTERS
	                                                              : OP_GAP_NONE;
}

static int add_thread(struct collector *collector, const struct process *process,
                      const struct op_snapshot_thread *thread)
{
	const struct op_thread_view *view = &thread->view;
	const bool confined = op_is_confined(collector->limits);
	const char *kernel_names = view->kernel_names ?: "";
	struct op_stack_trace *trace = &collector->trace;
	struct op_dumped_thread dumped = {
		.process = process->id.pid,
		.pid = confined ? view->inner_pid : process->id.pid,
		.tid = confined ? view->inner_tid : view->tid,
		.inner_tid = view->inner_tid,
		.state = view->state,
		.is_32_bit = view->is_32_bit,
		.moved = (thread->moved && !view->refused) || process->replaced,
		.simultaneous = thread->simultaneous,
		.on_futex = op_futex_memory_address(view),
		.syscall = view->syscall,
		.mutex = thread->mutex,
		.gap = gap_of(process, thread, trace),
	};

	memcpy(dumped.comm, view->comm, OP_COMM_MAX);
	if (confined && !collector->limits->kernel) {
		op_hide_kernel_frames(trace);
		kernel_names = *kernel_names ? "[kernel]\n" : "";
	}
	if ((process->stalled || process->replaced) && view->known)
		trace->frames[trace->count++] = (struct op_frame){ .role = OP_FRAME_CUT };
	return op_dump_add(&collector->dump, dumped, kernel_names, trace);
}

static int add_threads(struct collector *collector, struct process *process)
{
	int result = await_snapshot(collector, process);
	const struct op_snapshot *snapshot = process->snapshot;
	const uint64_t deadline = op_now() + resolve_ns;

	/* Its pid may be another's by now. */
	if (!op_pid_lives(&process->id))
		return 0;
	for (size_t i = 0; result == 0 && i < snapshot->threads.count; i++) {
		resolve(collector, snapshot, i, deadline);
		result = add_thread(collector, process, &snapshot->threads.items[i]);
	}
	return result;
}

/* An interpreter that is part of another program is found by that program's symbols. */
static bool finds_interpreter(struct collector *collector, uint32_t pid)
{
	const struct op_frame in_program = { op_tasks_program(collector->tasks, pid) };
	AUTO_ARENA struct op_arena strings = { 0 };
	struct op_remote_target target;
	struct op_name name;

	op_symbolize(collector->symbolizer, &in_program, 1, OP_NAMES_ONLY, &name, &strings);
	if (op_tasks_interpreter(collector->tasks, pid, &target))
		return true;
	op_tasks_await_walkers(collector->tasks);
	return op_tasks_interpreter(collector->tasks, pid, &target);
}

/*
 * JIT code is named for certain if it was seen both before and after the thread was, so the first
 * snapshot of such a process only shows the reader where to look.
 */
static int add_process(struct collector *collector, struct process *process)
{
	const uint32_t pid = process->id.pid;
	const size_t before = collector->dump.threads.count;
	int result = add_threads(collector, process);

	if (result == 0 && !process->stalled && !process->replaced &&
	    (op_tasks_has_jit(collector->tasks, pid) ||
	     (!process->snapshot->interpreter.language && finds_interpreter(collector, pid)))) {
		collector->dump.threads.count = before;
		result = start(collector, process, WHOLE) ? add_threads(collector, process)
		                                          : -ENOMEM;
	}
	if (result != -ETIMEDOUT && result != -EACCES && result != -EPERM)
		return result;
	op_runtime_note(&collector->dump.notes, "A process is left out, as %s.",
	                result == -ETIMEDOUT ? "it did not answer" : "/proc does not show it");
	return 0;
}

static int explain(const struct collector *collector, int result, struct op_error *err)
{
	if (result != -EDQUOT)
		return op_fail_system(err, -result, "cannot read the threads");
	return op_fail(err, EDQUOT,
	               "the threads and their stacks do not fit in %zu bytes%s; choose "
	               "fewer processes",
	               collector->dump.max_bytes,
	               op_is_confined(collector->limits) ? ", under the limit max_memory" : "");
}

static int add_processes(struct collector *collector, const struct op_pid *ids, size_t count,
                         struct op_error *err)
{
	struct process processes[AT_ONCE];
	uint32_t pids[AT_ONCE];

	for (size_t i = 0; i < count; i++) {
		pids[i] = ids[i].pid;
		processes[i] = (struct process){ ids[i], program_of(pids[i]) };
	}
	int result = op_tasks_scan_proc(collector->tasks, pids, count, err);

	if (result < 0)
		return result;
	op_tasks_await_walkers(collector->tasks);
	for (size_t i = 0; i < count && result == 0; i++)
		result = start(collector, &processes[i], WHOLE) ? 0 : -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		if (result == 0)
			result = add_process(collector, &processes[i]);
		op_snapshot_free(processes[i].snapshot);
	}
	for (size_t i = 0; i < count; i++)
		op_tasks_forget(collector->tasks, pids[i]);
	return result < 0 ? explain(collector, result, err) : 0;
}

static int collect(struct collector *collector, const struct op_settings *settings,
                   const struct op_targets *targets, struct op_error *err)
{
	const size_t count = targets->processes.count;
	const struct op_tasks_options options = {
		.wake_fd = collector->wake_fd,
		.depth = OP_MAX_DEPTH,
		.regs_mask = op_unwind_regs_mask(),
		.max_bytes = collector->dump.max_bytes,
		.runtime_frames = settings->runtime_frames,
	};
	const struct op_snapshot_options each = { options.regs_mask,
		                                  options.max_bytes / MAX(MIN(count, AT_ONCE), 1),
		                                  targets->cgroup };
	int result = op_tasks_new(&collector->tasks, collector->symbolizer, &options, err);

	if (result == 0 &&
	    !(collector->snapshotter = op_snapshotter_new(collector->symbolizer, &each)))
		return op_fail_memory(err);
	for (size_t at = 0; at < count && result == 0; at += AT_ONCE)
		result = add_processes(collector, targets->processes.items + at,
		                       MIN(count - at, AT_ONCE), err);
	if (result < 0)
		return result;
	const struct op_runtime_notes *notes = op_tasks_runtime_notes(collector->tasks);

	for (uint32_t i = 0; i < notes->count; i++)
		op_runtime_note(&collector->dump.notes, "%s", notes->texts[i]);
	return 0;
}

int op_stacks_request_new(struct op_stacks_request **request, struct op_instance *instance,
                          struct op_error *err)
{
	struct op_symbolizer *symbolizer;
	const int result = op_instance_symbolizer(instance, &symbolizer, err);

	if (result < 0)
		return result;
	if (!(*request = malloc(sizeof(**request))))
		return op_fail_memory(err);
	(*request)->settings = instance->settings;
	(*request)->worker_cpu_ns = 0;
	(*request)->limits = instance->limits;
	(*request)->symbolizer = op_symbolizer_get(symbolizer);
	return 0;
}

void op_stacks_request_free(struct op_stacks_request *request)
{
	if (request)
		op_ref_put(&request->symbolizer->ref);
	free(request);
}

int op_stacks_render(struct op_stacks_request *request, struct op_text *text, struct op_error *err)
{
	const struct op_settings *settings = &request->settings;
	const struct op_limits *limits = &request->limits;
	struct op_symbolizer *symbolizer = request->symbolizer;
	CLEANUP(op_targets_free) struct op_targets targets = { 0 };
	AUTO_FREE struct collector *collector = calloc(1, sizeof(*collector));
	AUTO_CLOSE int wake_fd = collector ? op_eventfd_new(err) : op_fail_memory(err);
	int result = wake_fd < 0 ? wake_fd : op_targets_list(&targets, settings, limits, err);

	/* Targets are gone after most runs, which must not keep anyone from archiving the mount. */
	if (result == -ESRCH || result == -ENOENT) {
		op_text_printf(text, "# No threads: %s.\n", err->text);
		return 0;
	}
	if (result < 0)
		return result;
	collector->symbolizer = symbolizer;
	collector->limits = limits;
	collector->wake_fd = wake_fd;
	collector->dump.max_bytes = MIN(op_report_bytes(limits), MAX_BYTES);
	result = collect(collector, settings, &targets, err);
	if (result == 0) {
		const struct op_dump_style style = {
			.inline_frames = settings->config.system.inline_frames,
			.confined = op_is_confined(limits),
			.no_iterator = op_snapshotter_limitation(collector->snapshotter),
		};

		if (op_dump_format(&collector->dump, symbolizer, &style, text) < 0)
			result = op_fail_memory(err);
	}
	request->worker_cpu_ns = collector->worker_cpu_ns;
	op_snapshotter_free(collector->snapshotter);
	op_dump_free(&collector->dump);
	op_tasks_free(collector->tasks);
	return result;
}

uint64_t op_stacks_worker_cpu_ns(const struct op_stacks_request *request)
{
	return request->worker_cpu_ns;
}
