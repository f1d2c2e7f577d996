#include "profiler/stacks/capture.h"

#include <linux/perf_event.h>
#include <sys/uio.h>

#include "sources/bpf/abi.h"

enum {
	/* A top further above the stack pointer than these belongs to some other stack. */
	MAX_MAIN_STACK = 1 << 30,
	MAX_THREAD_STACK = 16 << 20,
	GUESSED_BYTES = 64 << 10,
};

int op_capturer_open(struct op_capturer *capturer)
{
	if (!capturer->snapshot->interpreter.language)
		return 0;
	if (!capturer->walker && !(capturer->walker = op_walker_client_new(OP_WALKER_FOR_SNAPSHOT)))
		return -ENOMEM;
	op_walker_client_prepare(capturer->walker);
	return 0;
}

uint64_t op_capturer_close(struct op_capturer *capturer)
{
	const uint64_t cpu_ns = capturer->walker ? op_walker_client_finish(capturer->walker) : 0;

	free(capturer->scratch);
	op_walker_client_free(capturer->walker);
	return cpu_ns;
}

static void charge(struct op_capturer *capturer, struct op_snapshot_thread *thread, size_t bytes)
{
	bytes = MIN(bytes, capturer->bytes_left);
	capturer->bytes_left -= bytes;
	thread->bytes += bytes;
}

/* Returns room for the thread's registers and kernel frames, in place of all that it had. */
static uint64_t *start_over(struct op_capturer *capturer, struct op_snapshot_thread *thread,
                            size_t size)
{
	capturer->bytes_left += thread->bytes;
	free(thread->frames);
	free(thread->stack);
	*thread = (struct op_snapshot_thread){
		.view = thread->view,
		.sample = { .time = op_now(),
		            .period = 1,
		            .cgroup = thread->view.cgroup,
		            .pid = capturer->snapshot->pid,
		            .tid = thread->view.tid,
		            .cpu = thread->view.cpu },
		.frames = malloc(MAX(size, 1)),
	};
	thread->view.kernel = NULL;
	thread->view.kernel_names = NULL;
	thread->view.kernel_count = 0;
	charge(capturer, thread, size);
	return thread->frames;
}

int op_capture_view(struct op_capturer *capturer, struct op_snapshot_thread *thread,
                    const struct op_thread_view *view)
{
	const uint32_t reg_count = (uint32_t)__builtin_popcountll(capturer->regs_mask);
	const size_t names = view->kernel_names ? strlen(view->kernel_names) + 1 : 0;
	struct op_sample *sample = &thread->sample;

	thread->view = *view;
	uint64_t *regs = start_over(
		capturer, thread, (reg_count + 1 + view->kernel_count) * sizeof(uint64_t) + names);

	if (!regs)
		return -ENOMEM;
	uint64_t *chain = regs + reg_count;

	if (view->known && capturer->snapshot->flags & OP_SNAPSHOT_MEMORY) {
		for (uint32_t reg = 0, at = 0; reg < OP_VIEW_REGISTERS; reg++)
			if (capturer->regs_mask >> reg & 1)
				regs[at++] = view->registers[reg];
		sample->pc = view->pc;
		sample->capture.regs = regs;
		sample->capture.reg_count = reg_count;
		sample->capture.regs_abi =
			view->is_32_bit ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64;
	}
	if (view->kernel_count) {
		chain[0] = PERF_CONTEXT_KERNEL;
		memcpy(chain + 1, view->kernel, view->kernel_count * sizeof(uint64_t));
		/* A sample's pc is named as it is, but this one is a return address. */
		sample->pc = chain[1] - 1;
		sample->flags = OP_SAMPLE_KERNEL;
		sample->capture.chain = chain;
		sample->capture.chain_count = view->kernel_count + 1;
	}
	if (names)
		thread->view.kernel_names =
			memcpy(chain + 1 + view->kernel_count, view->kernel_names, names);
	return 0;
}

static uint32_t memory_owner(const struct op_capturer *capturer, const struct op_thread_view *view)
{
	return capturer->has_leader ? capturer->snapshot->pid : view->tid;
}

/* Returns the bytes that came before the first page that cannot be read, or -errno. */
static ssize_t read_memory(uint32_t owner, void *to, size_t size, uint64_t from)
{
	const ssize_t got =
		process_vm_readv((pid_t)owner, &(struct iovec){ to, size }, 1,
	                         &(struct iovec){ (void *)(uintptr_t)from, size }, 1, 0);

	return got < 0 ? op_negative(errno) : got;
}

/* A thread's stack ends below its thread pointer, in glibc and in musl. */
static size_t measure_stack(const struct op_thread_view *view, uint16_t *copy_end)
{
	const uint64_t to_main_top = view->main_stack_top - view->sp;
	const uint64_t to_thread_top = view->thread_pointer - view->sp;
	const uint64_t to_top = MIN(to_main_top, to_thread_top);

	*copy_end = to_top <= OP_BPF_STACK_BYTES ? OP_COPY_TOP : OP_COPY_LIMIT;
	/* Where /proc is all there is, the guard page of the next stack ends the copy. */
	if (!view->main_stack_top || to_main_top < MAX_MAIN_STACK ||
	    to_thread_top < MAX_THREAD_STACK)
		return (size_t)MIN(to_top, OP_BPF_STACK_BYTES);
	return GUESSED_BYTES;
}

static struct op_section walk_interpreter(struct op_capturer *capturer,
                                          struct op_snapshot_thread *thread)
{
	const struct op_thread_view *view = &thread->view;
	uint64_t ended;

	if (!capturer->walker)
		return (struct op_section){ 0 };
	const struct op_section walked =
		op_walker_client_walk(capturer->walker, &capturer->snapshot->interpreter,
	                              (struct op_remote_thread){ view->inner_pid, view->inner_tid,
	                                                         view->tid, view->thread_pointer },
	                              &ended);

	thread->walk_failed = !walked.data;
	return walked;
}

/* Copies the stack's bytes, and adds the interpreter's frames as they are now. */
static int keep_stack(struct op_capturer *capturer, struct op_snapshot_thread *thread,
                      const uint8_t *bytes, size_t size)
{
	const struct op_section walked = walk_interpreter(capturer, thread);
	const size_t block =
		walked.size ? sizeof(struct op_sections) + OP_SECTION_BYTES(walked.size) : 0;

	if (!(thread->stack = malloc(MAX(block + size, 1))))
		return -ENOMEM;
	charge(capturer, thread, block + size);
	thread->sample.capture.stack_size = (uint32_t)size;
	thread->sample.capture.stack = (uint8_t *)thread->stack + block;
	if (size)
		memcpy((uint8_t *)thread->stack + block, bytes, size);
	if (!block)
		return 0;
	struct op_sections *sections = thread->sample.sections = thread->stack;

	*sections = (struct op_sections){ .capacity = (uint16_t)(OP_SECTION_BYTES(walked.size) /
		                                                 sizeof(uint64_t)) };
	void *data = op_sections_add(sections, OP_SECTION_INTERPRETED, walked.size);

	if (data)
		memcpy(data, walked.data, walked.size);
	return 0;
}

int op_capture_memory(struct op_capturer *capturer, struct op_snapshot_thread *thread,
                      size_t sharers)
{
	const struct op_thread_view *view = &thread->view;
	const uint32_t owner = memory_owner(capturer, view);
	const uint64_t futex = op_futex_memory_address(view);
	struct op_capture *capture = &thread->sample.capture;
	struct op_futex_memory memory = { 0 };

	if (!capture->regs)
		return 0;
	if (!capturer->bytes_left) {
		thread->memory_error = -EDQUOT;
		return 0;
	}
	if (!capturer->scratch && !(capturer->scratch = malloc(OP_BPF_STACK_BYTES)))
		return -ENOMEM;
	const size_t whole = measure_stack(view, &capture->copy_end);
	const size_t wanted = MIN(whole, capturer->bytes_left / sharers);
	const ssize_t got = read_memory(owner, capturer->scratch, wanted, view->sp);

	thread->memory_error = (int)MIN(got, 0);
	if (got < (ssize_t)whole)
		capture->copy_end = got < (ssize_t)wanted ? OP_COPY_UNREADABLE : OP_COPY_LIMIT;
	/* The word before a mutex may lie in a page that is not mapped. */
	if (futex && (read_memory(owner, &memory, sizeof(memory), futex) > 0 ||
	              read_memory(owner, &memory.word, sizeof(memory) - sizeof(memory.musl_type),
	                          futex + sizeof(memory.musl_type)) > 0))
		thread->mutex = op_mutex_wait_of(view, &memory);
	return keep_stack(capturer, thread, capturer->scratch, (size_t)MAX(got, 0));
}

int op_capture_sample(struct op_capturer *capturer, struct op_snapshot_thread *thread,
                      const struct op_sample *sample)
{
	const struct op_capture *from = &sample->capture;
	uint64_t *regs = start_over(
		capturer, thread, ((size_t)from->reg_count + from->chain_count) * sizeof(uint64_t));

	if (!regs)
		return -ENOMEM;
	thread->view.state = 'R';
	thread->view.syscall = -1;
	thread->view.known = OP_REGISTERS_ALL;
	thread->view.refused = false;
	thread->sample.pc = sample->pc;
	thread->sample.flags = sample->flags;
	thread->sample.capture = *from;
	thread->sample.capture.regs = memcpy(regs, from->regs, from->reg_count * sizeof(uint64_t));
	thread->sample.capture.chain =
		memcpy(regs + from->reg_count, from->chain, from->chain_count * sizeof(uint64_t));
	if (from->stack_size > capturer->bytes_left)
		thread->sample.capture.copy_end = OP_COPY_LIMIT;

	const int result = keep_stack(capturer, thread, from->stack,
	                              MIN(from->stack_size, capturer->bytes_left));

	thread->moved = thread->sample.sections;
	return result;
}
