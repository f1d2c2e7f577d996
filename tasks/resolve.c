/* From a sample to its task and its frames. In the steady state this only looks things up. */
#include "runtimes/jit/capture.h"
#include "symbols/perf_map.h"
#include "tasks/causes.h"
#include "tasks/jit_dates.h"
#include "tasks/jit_stacks.h"
#include "tasks/kernel_frames.h"
#include "tasks/locate_data.h"
#include "tasks/proc_scan.h"
#include "tasks/process.h"
#include "tasks/vma.h"
#include "unwind/skid.h"

static const uint64_t jit_refresh_ns = 10 * NS_PER_SEC;

static struct op_thread *find_thread(struct op_tasks *tasks, const struct op_sample *sample)
{
	/* A task that is all but gone has lost its thread id. */
	const uint32_t tid = sample->tid == UINT32_MAX ? sample->pid : sample->tid;
	struct op_thread *thread = tasks->last_thread;

	if (thread && thread->tid == tid && thread->process->pid == sample->pid)
		return thread;
	if (!sample->pid || sample->pid == UINT32_MAX)
		return NULL;
	thread = op_thread_find(tasks, sample->pid, tid);
	if (!thread) {
		/* After lost records, an untracked process may be a child whose fork was missed. */
		const bool untracked =
			tasks->options.follow && !op_map_get(&tasks->processes, sample->pid);

		if (untracked && !tasks->lost_at)
			return NULL;
		thread = op_thread_new(tasks, sample->pid, tid, sample->time);
		if (thread)
			thread->process->untracked |= untracked;
	}
	return tasks->last_thread = thread;
}

static const struct op_task *task_of(struct op_tasks *tasks, struct op_thread *thread)
{
	struct op_process *process = thread->process;
	struct op_image *same = op_file_image_same(process->exe);

	if (same && OP_VECTOR_PUSH(&tasks->replaced, process->exe)) {
		process->exe = op_image_get(same);
		op_process_changed(tasks, process);
	}
	if (!process->invocation && process->exe)
		op_process_add_invocation(tasks, process, NULL);
	if (thread->process_version != process->version) {
		thread->process_version = process->version;
		thread->task.version = ++tasks->version;
		thread->task.inner_pid = process->inner_pid;
		thread->task.exe = process->exe;
		thread->task.invocation = process->invocation;
		memcpy(thread->task.process_comm, process->comm, OP_COMM_MAX);
	}
	return &thread->task;
}

/* The result is valid until the next call. */
static const struct op_mapping *jit_mapping(struct walk *walk, const struct op_vma *vma)
{
	struct op_process *process = walk->process;
	const uint64_t time = walk->sample->time;

	if (!process->perf_map &&
	    !(process->perf_map = op_vma_perf_map(walk->tasks, process->pid, time,
	                                          process->inherited_perf_map)))
		return NULL;
	/* This keeps the process's /tmp pinned for as long as its code is sampled. */
	if (time >= process->perf_map_due) {
		op_perf_map_begin(process->perf_map, process->exec_at);
		op_perf_map_request(process->perf_map,
		                    process->alive ? OP_PERF_MAP_READ
		                                   : OP_PERF_MAP_READ | OP_PERF_MAP_FINISH);
		process->perf_map_due = time + jit_refresh_ns;
	}
	walk->perf_map = (struct op_mapping){ process->perf_map, vma->mapping.start,
		                              vma->mapping.end, vma->mapping.start };
	return &walk->perf_map;
}

static const struct op_mapping *find_code(struct walk *walk, uint64_t address)
{
	const struct op_vma *vma = op_walk_find_vma(walk, address);

	if (!vma || !vma->executable)
		return NULL;
	return vma->anonymous ? jit_mapping(walk, vma) : &vma->mapping;
}

static enum op_cause why_unmapped(const struct walk *walk)
{
	return walk->process ? op_why_unmapped(walk->tasks, walk->process) : walk->unknown;
}

static struct op_frame unmapped_frame(const struct walk *walk)
{
	return (struct op_frame){ .role = OP_FRAME_UNKNOWN, .cause = why_unmapped(walk) };
}

static bool has_jit_code(struct walk *walk, const struct op_mapping *mapping)
{
	if (!mapping || !walk->process->jit)
		return false;
	walk->jit.in_file = type_of(walk, mapping) != OP_FRAME_TYPE_JIT &&
	                    !op_jit_is_copy(walk->process->jit, mapping);
	return op_jit_has_code(walk->process->jit, mapping);
}

static enum op_runtime_step step_jit(struct op_unwind_space *space,
                                     struct op_unwind_position *position, uint32_t max,
                                     struct op_stack_trace *trace)
{
	struct walk *walk = CONTAINER_OF(space, struct walk, space);

	return op_jit_step(walk->process->jit, &walk->jit, walk->sample, position, max, trace);
}

static struct op_unwind_target find_unwind_target(struct op_unwind_space *space, uint64_t address,
                                                  bool want_index)
{
	struct walk *walk = CONTAINER_OF(space, struct walk, space);
	struct op_unwind_target code = { find_code(walk, address) };

	code.type = type_of(walk, code.mapping);
	code.has_runtime = has_jit_code(walk, code.mapping);
	if (code.mapping && want_index)
		code.index = op_walk_index_of(walk, code.mapping->image, OP_INDEX_KIND_UNWIND,
		                              &code.pending);
	/*
	 * While samples wait for an index, the mappings that followed are not known either. The
	 * reader is asked regardless, so that it sees the sample's code in time.
	 */
	if (walk->jit.ahead && (code.pending || !code.mapping)) {
		code.has_runtime = true;
		walk->jit.in_file = false;
	}
	if (!code.index)
		code.cause =
			code.mapping ? op_why_no_rules(code.mapping->image) : why_unmapped(walk);
	return code;
}

static void add_mapping(struct op_stack_trace *trace, const struct op_mapping *mapping)
{
	for (uint32_t i = 0; i < trace->mapping_count; i++)
		if (trace->mappings[i].start == mapping->start)
			return;
	if (mapping->image->kind != OP_IMAGE_ANON && trace->mapping_count < OP_STACK_TRACE_MAPPINGS)
		trace->mappings[trace->mapping_count++] = *mapping;
}

static struct op_frame user_leaf(struct walk *walk, struct op_stack_trace *trace)
{
	const struct op_sample *sample = walk->sample;
	const struct op_mapping *mapping = find_code(walk, sample->pc);

	if (mapping) {
		add_mapping(trace, mapping);
		return frame_in(walk, mapping, sample->pc, OP_FRAME_EXACT);
	}
	/* No record tells of mremap. */
	if (walk->process && sample->pc && !is_kernel_address(sample->pc) &&
	    op_proc_rescan(walk->tasks, walk->process, sample->time))
		walk->waiting = true;
	return unmapped_frame(walk);
}

/* Returns why the stack is cut, if it is. */
static enum op_cause add_unwound_frames(struct walk *walk, struct op_section section, uint32_t max,
                                        struct op_stack_trace *trace)
{
	const struct op_unwound_frame *unwound = section.data;

	for (size_t i = 0; i < section.size / sizeof(*unwound); i++) {
		const uint64_t address = unwound[i].address;
		const bool exact = unwound[i].role == OP_FRAME_EXACT;

		if (unwound[i].role == OP_FRAME_CUT)
			return OP_CAUSE_RECORDED_CUT;
		if (trace->count >= max)
			return OP_CAUSE_DEPTH;
		const struct op_mapping *mapping = find_code(walk, address - !exact);
		struct op_frame *frame = &trace->frames[trace->count++];

		*frame = unmapped_frame(walk);
		if (mapping) {
			add_mapping(trace, mapping);
			*frame = frame_in(walk, mapping, address,
			                  exact ? OP_FRAME_EXACT : OP_FRAME_RETURN);
		}
	}
	return OP_CAUSE_NONE;
}

static enum op_unwind_end unwind(struct walk *walk, uint32_t max_frames,
                                 struct op_stack_trace *trace)
{
	const struct op_sample *sample = walk->sample;
	struct op_unwinder *unwinder = walk->tasks->unwinder;
	const bool has_skid =
		(sample->flags & (OP_SAMPLE_PRECISE | OP_SAMPLE_KERNEL)) == OP_SAMPLE_PRECISE;
	const struct op_mapping *mapping = has_skid ? find_code(walk, sample->pc) : NULL;
	bool pending;

	walk->space.sections = sample->sections;
	if (!mapping)
		return op_unwind(unwinder, &sample->capture, &walk->space, max_frames, trace);
	/* A runtime's frames can only be those of the interrupt. */
	if (has_jit_code(walk, mapping))
		return op_unwind_from(unwinder, &sample->capture,
		                      op_skid_start(unwinder, &sample->capture), &walk->space,
		                      max_frames, trace);
	const struct op_precise_leaf leaf = {
		sample->pc,
		frame_in(walk, mapping, sample->pc, OP_FRAME_EXACT),
		op_walk_index_of(walk, mapping->image, OP_INDEX_KIND_SYMBOLS, &pending),
	};

	return op_skid_unwind(unwinder, &sample->capture, &leaf, &walk->space, max_frames, trace);
}

/* Returns why the stack does not reach its root, if it does not. */
static enum op_cause add_user_frames(struct walk *walk, uint32_t max, struct op_stack_trace *trace)
{
	const struct op_process *process = walk->process;
	const struct op_sections *sections = walk->sample->sections;

	if (op_sections_types(sections) & OP_SECTION_BIT(OP_SECTION_UNWOUND))
		return add_unwound_frames(walk, op_sections_find(sections, OP_SECTION_UNWOUND), max,
		                          trace);
	/* A task has no user stack if it is the kernel's, or is in the midst of exec or exit. */
	const uint32_t first = trace->count;
	const enum op_cause kernel_cut = !first || !walk->sample->capture.chain_count
	                                         ? OP_CAUSE_NO_CALLERS
	                                 : first < max ? OP_CAUSE_NONE
	                                               : OP_CAUSE_DEPTH;
	const enum op_exec_stage stage = process ? process->exec_stage : OP_EXEC_OVER;

	if (stage == OP_EXEC_MAPPING)
		return kernel_cut;
	const enum op_unwind_end end = unwind(walk, max, trace);

	if (stage == OP_EXEC_MAPPED && trace->count > first && !trace->frames[first].image) {
		trace->count = first;
		return kernel_cut;
	}
	/* But a recording may have been made without user stacks. */
	if (end == OP_UNWIND_NONE && walk->tasks->options.replay && process && process->space &&
	    process->alive)
		return OP_CAUSE_NO_CALLERS;
	if (end == OP_UNWIND_NONE)
		return kernel_cut;
	return end == OP_UNWIND_ROOT ? OP_CAUSE_NONE : trace->cut;
}

/* For a sample of user mode whose callers are not wanted. */
static void add_jit_leaf(struct walk *walk, struct op_stack_trace *trace)
{
	if (!walk->process || !walk->process->jit ||
	    !has_jit_code(walk, find_code(walk, walk->sample->pc)))
		return;
	uint64_t regs[OP_REGISTERS] = { 0 };
	struct op_unwind_position leaf = { .regs = regs };

	op_jit_leaf_position(walk->sample, &leaf);
	step_jit(&walk->space, &leaf, 1, trace);
}

/* Returns the process's interpreter, if it has one whose frames this stack can have. */
static const struct op_interpreter *find_interpreter(struct walk *walk)
{
	struct op_process *process = walk->process;
	uint64_t queued_at;

	if (!process || (process->program_examined && !process->interpreters) ||
	    walk->tasks->options.runtime_frames == OP_RUNTIME_FRAMES_OFF)
		return NULL;
	const struct op_interpreter *interpreter =
		op_interpreter_of(walk->tasks, process, &queued_at);

	op_walk_wait_for(walk, queued_at, OP_INTERPRETER_WAIT_NS);
	if (interpreter)
		walk->space.stack_pointers = op_interpreters_stack_pointers(walk->tasks);
	if (interpreter && interpreter->build.language->jit_only_pushes)
		walk->space.jit_caller = &interpreter->mapping;
	return walk->space.stack_pointers ? interpreter : NULL;
}

static void add_frames(struct walk *walk, struct op_stack_trace *trace)
{
	const uint32_t depth = MIN(walk->tasks->options.depth, OP_MAX_DEPTH);
	const bool in_kernel = walk->sample->flags & OP_SAMPLE_KERNEL;
	enum op_cause cut = OP_CAUSE_NONE;

	trace->count = 0;
	trace->mapping_count = 0;
	if (in_kernel)
		cut = op_add_kernel_frames(walk->tasks, walk->sample, depth + 1, trace,
		                           &walk->waiting)
		              ? OP_CAUSE_NONE
		              : OP_CAUSE_DEPTH;
	else if (walk->process && walk->sample->pc)
		walk->process->exec_stage = OP_EXEC_OVER;
	const uint32_t first_user = trace->count;
	const struct op_interpreter *interpreter = cut ? NULL : find_interpreter(walk);

	/* Many of an interpreter's native frames may give way to few of its own. */
	if (depth && !cut)
		cut = add_user_frames(walk, (interpreter ? OP_MAX_DEPTH : depth) + 1, trace);
	else if (!in_kernel)
		add_jit_leaf(walk, trace);
	if (!in_kernel && !walk->jit.at_leaf && walk->space.in_sigreturn != trace->frames) {
		trace->frames[0] = user_leaf(walk, trace);
		trace->count = MAX(trace->count, 1);
	}
	if (interpreter)
		cut = op_interpreter_add_frames(walk->tasks, interpreter, walk->sample, first_user,
		                                cut, trace);
	if (cut == OP_CAUSE_DEPTH &&
	    (depth == OP_MAX_DEPTH || (interpreter && trace->count <= depth)))
		cut = OP_CAUSE_DEPTH_MAX;
	if (cut && (depth || interpreter))
		trace->frames[trace->count++] =
			(struct op_frame){ .role = OP_FRAME_CUT, .cause = cut };
}

const char *op_tasks_cgroup(struct op_tasks *tasks, const struct op_sample *sample)
{
	uint64_t queued_at;

	return sample->cgroup ? op_cgroup_paths_find(&tasks->cgroups, sample->cgroup, sample->time,
	                                             &queued_at)
	                      : NULL;
}

static void await_cgroup(struct walk *walk)
{
	const struct op_sample *sample = walk->sample;
	uint64_t queued_at;

	op_cgroup_paths_find(&walk->tasks->cgroups, sample->cgroup, sample->time, &queued_at);
	if (!op_walk_wait_for(walk, queued_at, OP_JOB_WAIT_NS))
		walk->tasks->last_cgroup = sample->cgroup;
}

static bool is_fully_known(const struct op_tasks *tasks, const struct op_thread *thread)
{
	return tasks->options.replay ||
	       (thread->named && !thread->request && !thread->process->request &&
	        !op_process_is_stale(tasks, thread->process));
}

static int resolve_once(struct op_tasks *tasks, const struct op_sample *sample,
                        const struct op_task **task, struct op_stack_trace *trace, bool *waiting)
{
	struct op_thread *thread = find_thread(tasks, sample);
	struct walk walk = { { find_unwind_target, step_jit, op_walk_find_calls },
		             tasks,
		             sample,
		             thread ? thread->process : NULL };

	if (thread && !is_fully_known(tasks, thread)) {
		op_walk_wait_for(&walk, op_proc_fill_missing(tasks, thread, sample->time),
		                 OP_JOB_WAIT_NS);
		/* Its mappings from before the lost records may be another program's. */
		if (op_process_is_stale(tasks, thread->process) && thread->process->known_at)
			walk.process = NULL;
	}
	if (!walk.process)
		walk.unknown = thread ? OP_CAUSE_PROC_LATE : op_why_no_thread(tasks, sample);
	*waiting = walk.waiting;
	/* An untracked process is kept while it has samples, or it would be read again. */
	if (thread && thread->process->untracked)
		op_thread_end(tasks, thread, sample->time);
	if (thread ? thread->process->untracked : !op_tasks_follows(tasks, sample->pid))
		return -ESRCH;
	struct op_sample with_stack;

	if (walk.process && walk.process->jit) {
		op_jit_stacks_request(tasks, walk.process);
		walk.sample = op_jit_sample_with_stack(sample, &with_stack);
		walk.waiting |=
			walk.process->alive && op_jit_reader_prepare(walk.process->jit, sample);
	}
	if (!op_saved_stacks_trace(&tasks->saved, sample, tasks->options.depth, trace))
		add_frames(&walk, trace);
	op_date_jit_frames(&walk, trace);
	op_date_kernel_frames(&walk, trace);
	trace->dated |= walk.jit.asked;
	if (tasks->options.data_maps && op_memory_access_of(sample->sections).addr)
		op_walk_locate_data(&walk);
	if (sample->cgroup && sample->cgroup != tasks->last_cgroup)
		await_cgroup(&walk);
	*task = walk.process ? task_of(tasks, thread) : sample->pid ? &tasks->nobody : &tasks->idle;
	*waiting = walk.waiting || walk.jit.waiting;
	return 0;
}

int op_tasks_resolve(struct op_tasks *tasks, const struct op_sample *sample, bool may_wait,
                     const struct op_task **task, struct op_stack_trace *trace)
{
	/* A job that ends before the listener is armed sends no signal, so retry after arming. */
	for (bool armed = false;; armed = true) {
		bool waiting;
		const int result = resolve_once(tasks, sample, task, trace, &waiting);

		if (!waiting || !may_wait)
			return result;
		if (armed)
			return -EAGAIN;
		tasks->listener.armed = true;
	}
}

void op_tasks_look_ahead(struct op_tasks *tasks, const struct op_sample *sample,
                         struct op_stack_trace *scratch)
{
	struct op_process *process = op_process_followed(tasks, sample->pid);
	struct walk walk = {
		{ find_unwind_target, step_jit }, tasks, sample, process, .jit.ahead = true
	};

	if (!process || !process->jit || !process->alive ||
	    op_jit_reader_prepare(process->jit, sample))
		return;
	struct op_sample with_stack;

	op_jit_stacks_request(tasks, process);
	walk.sample = op_jit_sample_with_stack(sample, &with_stack);
	scratch->count = scratch->mapping_count = 0;
	if (tasks->options.depth)
		unwind(&walk, MIN(tasks->options.depth, OP_MAX_DEPTH) + 1, scratch);
	else
		add_jit_leaf(&walk, scratch);
}
