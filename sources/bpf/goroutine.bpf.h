/*
 * Copies the stack of the goroutine for which a thread of Go works on its system stack. It finds
 * all that it needs in the thread, so that a process's first sample has its goroutine too.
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

/*
 * For the vDSO, a goroutine borrows the system stack and saves nothing. Before Go 1.21, arm64's
 * frame pointers go stale as a stack moves, so the kernel's chain will not do.
 */
static __always_inline bool borrows_stack(struct go_search *search, __u64 sp)
{
	struct g *g = &search->g;

	if (!GO_REGISTER || !read_at(g, sizeof(*g), search->current) ||
	    g->self != search->current || (sp >= g->bottom && sp <= g->top))
		return false;
	g->pc = 0;
	g->sp = g->top - g->bottom > OP_GOROUTINE_BYTES ? g->top - OP_GOROUTINE_BYTES : g->bottom;
	return true;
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
	if (!search.m ||
	    !(word_at(search.m) == search.current ? find_parked(&search)
	                                          : borrows_stack(&search, record->sp)))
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
