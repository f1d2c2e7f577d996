/*
 * Copies the stack that a thread of Go has left for the one that it is on. It finds all that it
 * needs in the thread, so that a process's first sample has its goroutine too.
 */
#pragma once

#include "base/goroutine.h"
#include "sources/bpf/common.bpf.h"

enum {
	/* Go gives each thread a signal stack of this size. No other thread is looked at. */
	GO_SIGNAL_STACK_BYTES = 32 << 10,
	GO_TLS_WORDS = 2048, /* how far from the thread pointer the current g is sought */
	/* The words of an m among which its curg lies, depending on the version. */
	GO_CURG_FIRST = 22,
	GO_CURG_WORDS = 6,
	GO_TLS_SLOTS = 32,
	GO_ARGUMENT_BYTES = 32,   /* from start_stack on, which the entry point has for a frame */
	GO_CROSSCALL_RECORD = 80, /* how far above cgocallback's frame record crosscall2's lies */
};

#if defined(OP_BPF_X86_64)
enum {
	GO_REGISTER = 0, /* none is needed, as g is always thread-local */
	GO_TLS_STEP = -8,
};
#else
enum {
	GO_REGISTER = 28, /* g is thread-local only while C code runs */
	GO_TLS_STEP = 8,
};
#endif

/* The start of runtime.g, which the compiler's own prologues and the debuggers rely on. */
struct g {
	__u64 bottom;
	__u64 top;
	__u64 unused[4];
	__u64 m;
	__u64 sp;
	__u64 pc;
	__u64 self;
	__u64 context;
	__u64 saved[2]; /* the link register is the second of these, or from Go 1.25 the first */
};

/* Where a thread keeps its current g, if C code's thread-local variables come after it. */
struct go_tls_slot {
	__u64 thread;
	__u64 address; /* 0 if it has none */
};

/* A read that faults takes long, so what is plainly no pointer is not tried. */
static __always_inline bool read_at(void *into, __u32 size, __u64 address)
{
	return address >> 16 && !(address & (~0ULL << 48 | 7)) &&
	       !bpf_probe_read_user(into, size, (const void *)address);
}

/* Global, so that the verifier goes through it once, and not at each call. */
__attribute__((noinline)) __u64 word_at(__u64 address)
{
	__u64 word;

	return read_at(&word, sizeof(word), address) ? word : 0;
}

static __always_inline __u64 m_of(__u64 g)
{
	return word_at(g + __builtin_offsetof(struct g, m));
}

struct go_search {
	__u64 tp;
	__u64 address; /* of the current g */
	__u64 current;
	__u64 m;
	struct g g;
};

/* An m starts with its g0, the system stack, which points back at it. */
static __always_inline bool is_g(__u64 g)
{
	const __u64 m = m_of(g);

	return m && m_of(word_at(m)) == m;
}

static long try_tls_word(__u32 index, struct go_search *search)
{
	const __u64 address = search->tp + (__s64)(index + 1) * GO_TLS_STEP;
	__u64 g;

	if (!read_at(&g, sizeof(g), address))
		return 1;
	if (!is_g(g))
		return 0;
	search->address = address;
	return 1;
}

static long try_m_word(__u32 index, struct go_search *search)
{
	const __u64 address = word_at(search->m + (GO_CURG_FIRST + index) * sizeof(__u64));
	struct g *g = &search->g;

	if (read_at(g, sizeof(*g), address) && g->m == search->m && g->self == address &&
	    address != search->current)
		return 1;
	g->self = 0;
	return 0;
}

static __always_inline __u64 current_g(struct go_search *search, struct go_tls_slot *slots,
                                       struct task_struct *task)
{
	const __u32 tid = task->pid;
	struct go_tls_slot *slot = &slots[tid % GO_TLS_SLOTS];
	const __u64 thread = search->tp ^ (__u64)tid << 40;
	__u64 g;

	if (GO_REGISTER &&
	    !bpf_probe_read_kernel(&g, sizeof(g),
	                           (const __u64 *)bpf_task_pt_regs(task) + GO_REGISTER) &&
	    is_g(g))
		return g;
	if (slot->thread != thread) {
		bpf_loop(GO_TLS_WORDS, try_tls_word, search, 0);
		*slot = (struct go_tls_slot){ thread, search->address };
	}
	return word_at(slot->address);
}

/* For a thread whose current g is its system stack. Returns false if it has no goroutine. */
static __always_inline bool find_parked(struct go_search *search)
{
	bpf_loop(GO_CURG_WORDS, try_m_word, search, 0);
	return search->g.self && search->g.sp >= search->g.bottom && search->g.sp < search->g.top;
}

/* For a goroutine that has saved nothing: any part of its stack may be in use. */
static __always_inline bool take_whole(struct g *g)
{
	g->pc = 0;
	g->sp = g->top - g->bottom > OP_GOROUTINE_BYTES ? g->top - OP_GOROUTINE_BYTES : g->bottom;
	return g->self;
}

/* Returns where the system stack was left, if x86-64's cgocallback has left it; or 0. */
static __always_inline __u64 callback_sp(__u64 g0)
{
	const __u64 sp = GO_REGISTER ? 0 : word_at(g0 + __builtin_offsetof(struct g, sp));
	const __u64 record = sp + OP_GO_CALLBACK_LOCALS;

	return word_at(record) == record + GO_CROSSCALL_RECORD ? sp : 0;
}

/* Sets `g` to the stack that the thread has left. Returns false if there is none to copy. */
static __always_inline bool find_left(struct go_search *search, struct task_struct *task, __u64 sp)
{
	const __u64 g0 = word_at(search->m);
	struct g *g = &search->g;

	if (g0 == search->current)
		return find_parked(search);
	const bool in_handler = !GO_REGISTER && sp - task->sas_ss_sp < GO_SIGNAL_STACK_BYTES;
	const __u64 c_sp = callback_sp(g0);

	/*
	 * For the vDSO, a goroutine borrows the system stack. The kernel's chain leads back, but
	 * not through C; and before Go 1.21, arm64's frame pointers go stale as a stack moves.
	 */
	if ((!GO_REGISTER && !in_handler && !c_sp) || !read_at(g, sizeof(*g), search->current))
		return false;
	/* A handler soon takes a g of its own, which never saves itself. */
	if (g->self != search->current) {
		if (!in_handler)
			return false;
		bpf_loop(GO_CURG_WORDS, try_m_word, search, 0);
		return take_whole(g);
	}
	if (sp < g->bottom || sp > g->top)
		return take_whole(g);
	/* Go may not know where a thread of C's has its stack. */
	const __u64 to_main_top = BPF_CORE_READ(task, mm, start_stack) + GO_ARGUMENT_BYTES - c_sp;
	const __u64 to_thread_top = search->tp - c_sp;

	g->pc = 0;
	g->sp = c_sp;
	g->top = c_sp + (to_main_top < to_thread_top ? to_main_top : to_thread_top);
	return c_sp;
}

/* `record` is that of the thread's own stack, and has room after it. */
static __always_inline void copy_goroutine(void *context, struct task_struct *task,
                                           struct go_tls_slot *slots, struct op_bpf_record *record)
{
	if (task->sas_ss_size != GO_SIGNAL_STACK_BYTES || record->end == OP_BPF_END_RING)
		return;
	struct op_goroutine *header = (struct op_goroutine *)(record + 1);
	struct go_search search = { .tp = task->thread.THREAD_POINTER };

	search.current = current_g(&search, slots, task);
	search.m = m_of(search.current);
	if (!search.m || !find_left(&search, task, record->sp))
		return;
	__u64 size = (search.g.top - search.g.sp) & ~7;

	barrier_var(size);
	if (size > OP_GOROUTINE_BYTES)
		size = OP_GOROUTINE_BYTES;
	*header = (struct op_goroutine){
		.magic = OP_GOROUTINE_MAGIC,
		.sp = search.g.sp,
		.pc = search.g.pc,
		.lr = search.g.saved[0] ?: search.g.saved[1],
		.top = search.g.top,
		.system_sp = GO_REGISTER
		                     ? word_at(search.current + __builtin_offsetof(struct g, sp))
		                     : 0,
	};
	record->kind = OP_BPF_RECORD_GOROUTINE;
	record->offset = 0;
	if (!bpf_probe_read_user(header + 1, size, (const void *)search.g.sp))
		op_bpf_emit(context, record, sizeof(*header) + size);
}
