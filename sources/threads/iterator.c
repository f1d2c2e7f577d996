#include "sources/threads/iterator.h"

#include <sched.h>

#include "base/bpf.h"
#include "proc/task.h"
#include "sources/threads/iterator_abi.h"

#if OP_HAVE_BPF
#include "sources/iterator.bpf.skel.h"
#define ITERATOR_IMAGE (&iterator_image)
#else
#define ITERATOR_IMAGE NULL
#endif

enum {
	RECORDS_AT_ONCE = 16,
	/* From start_stack on, which a program's entry point has for a frame. */
	ARGUMENT_BYTES = 32,
	/* Bits of a task's state. The lowest seven have a letter each. */
	STATE_LETTERS = 0x7f,
	STATE_NOLOAD = 0x400,
	STATE_RTLOCK_OR_FROZEN = 0x9000,
};

/*
 * The kernel keeps an iterator on its CPU but may preempt it, and the program has one record for
 * each CPU. No reader waits for a target while it holds this.
 */
static pthread_mutex_t reading = PTHREAD_MUTEX_INITIALIZER;

static char letter_of(uint32_t state)
{
	if (state & STATE_NOLOAD)
		return 'I';
	if (state & STATE_RTLOCK_OR_FROZEN)
		return 'D';
	return "RSDTtZZP"[state & STATE_LETTERS ? 32 - __builtin_clz(state & STATE_LETTERS) : 0];
}

#if defined(__x86_64__)
static void take_registers(struct op_thread_view *view, const __u64 *pt_regs)
{
	enum {
		R10 = 7,
		DX = 12,
		SI,
		DI,
		ORIG_AX,
		IP,
		CS,
		SP = 19,
		USER32_CS = 0x23
	};
	/* perf's number for each word before orig_ax. */
	static const uint8_t numbers[] = { 23, 22, 21, 20, 6, 1, 19, 18, 17, 16, 0, 2, 3, 4, 5 };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		view->registers[numbers[i]] = pt_regs[i];
	op_thread_view_place(view, pt_regs[IP], pt_regs[SP]);
	view->is_32_bit = (uint16_t)pt_regs[CS] == USER32_CS;
	view->syscall = MAX((int32_t)pt_regs[ORIG_AX], -1);
	memcpy(view->arguments, (__u64[]){ pt_regs[DI], pt_regs[SI], pt_regs[DX], pt_regs[R10] },
	       sizeof(view->arguments));
}
#else
static void take_registers(struct op_thread_view *view, const __u64 *pt_regs)
{
	enum {
		SP = 31,
		PC,
		PSTATE,
		ORIG_X0,
		SYSCALLNO,
		MODE_32 = 0x10
	};

	memcpy(view->registers, pt_regs, sizeof(view->registers));
	op_thread_view_place(view, pt_regs[PC], pt_regs[SP]);
	view->is_32_bit = pt_regs[PSTATE] & MODE_32;
	view->syscall = MAX((int32_t)pt_regs[SYSCALLNO], -1);
	memcpy(view->arguments, pt_regs, sizeof(view->arguments));
	view->arguments[0] = pt_regs[ORIG_X0];
}
#endif

static int visit_record(const struct op_iterated_thread *record, op_thread_visitor *visit,
                        void *context)
{
	const uint32_t policy = record->policy;
	struct op_thread_view view = {
		.tid = record->tid,
		.inner_tid = record->inner_tid,
		.inner_pid = record->inner_pid,
		.cpu = record->cpu,
		.state = letter_of(record->on_cpu ? 0 : record->state),
		.on_cpu = record->on_cpu,
		.realtime = policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE,
		.syscall = -1,
		.switches = record->switches,
		.cgroup = record->cgroup,
		.thread_pointer = record->thread_pointer,
		.main_stack_top = record->start_stack ? record->start_stack + ARGUMENT_BYTES : 0,
		.kernel_count = MIN(record->kernel_count, OP_ITERATED_KERNEL_FRAMES),
		.kernel = (const uint64_t *)record->kernel,
	};

	memcpy(view.comm, record->comm, OP_COMM_MAX - 1);
	if (record->has_registers && !record->on_cpu)
		take_registers(&view, record->pt_regs);
	/* The kernel's workers for a process, such as io_uring's, have no pc. */
	if (view.pc)
		view.known = OP_REGISTERS_ALL;
	else
		view.syscall = -1;
	/* These would only be the frames of the interrupt that took its CPU away. */
	if (view.pc && view.state == 'R' && view.syscall < 0)
		view.kernel_count = 0;
	return view.tid ? visit(context, &view) : 0;
}

/* Returns the descriptor to read records from, or -errno. */
static int open_records(const struct op_bpf_object *iterator, struct op_thread_choice choice)
{
	/* The `task` of union bpf_iter_link_info, which older headers lack. */
	const uint32_t task[4] = { choice.tid, choice.tid ? 0 : choice.pid };
	union bpf_attr attr;

	op_bpf_cleared(&attr)->link_create.prog_fd = (uint32_t)iterator->program;
	attr.link_create.attach_type = BPF_TRACE_ITER;
	attr.link_create.iter_info = (uintptr_t)task;
	attr.link_create.iter_info_len = sizeof(task);

	AUTO_CLOSE int link = op_bpf(BPF_LINK_CREATE, &attr);

	if (link < 0)
		return link;
	op_bpf_cleared(&attr)->iter_create.link_fd = (uint32_t)link;
	return op_bpf(BPF_ITER_CREATE, &attr);
}

static ssize_t read_records(int fd, void *to, size_t size)
{
	LOCKED(&reading);
	const ssize_t got = read(fd, to, size);

	return got < 0 ? op_negative(errno) : got;
}

int op_thread_iterator_read(const struct op_bpf_object *iterator, struct op_thread_choice choice,
                            op_thread_visitor *visit, void *context)
{
	struct op_iterated_thread records[RECORDS_AT_ONCE];
	AUTO_CLOSE int fd = open_records(iterator, choice);
	int result = MIN(fd, 0);

	for (size_t held = 0; result == 0;) {
		const ssize_t got =
			read_records(fd, (char *)records + held, sizeof(records) - held);

		if (got <= 0)
			return (int)got;
		held += (size_t)got;

		const size_t count = held / sizeof(*records);

		for (size_t i = 0; i < count && result == 0; i++)
			result = visit_record(&records[i], visit, context);
		held %= sizeof(*records);
		memmove(records, records + count, held);
	}
	return result;
}

int op_thread_iterator_load(struct op_bpf_object *iterator, struct op_error *err)
{
	const int64_t own = op_own_pid_namespace();

	if (own < 0)
		return op_fail_system(err, (int)-own, "/proc/self/ns/pid");
	const struct op_bpf_config config = { .pid_namespace = (uint32_t)own };
	const int result = op_bpf_object_load(iterator, ITERATOR_IMAGE, &config, err);

	if (result < 0)
		return result;
	AUTO_CLOSE int trial =
		open_records(iterator, (struct op_thread_choice){ (uint32_t)getpid() });

	if (trial >= 0)
		return 0;
	op_bpf_object_close(iterator);
	return op_fail_system(err, -trial, "a BPF iterator over one process needs Linux 6.1");
}
