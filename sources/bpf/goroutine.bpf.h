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
	GO_TLS_WORDS = 2048, /* how far below the thread pointer the current g is sought */
	/* The words of an m among which its curg lies, depending on the version. */
	GO_CURG_FIRST = 22,
	GO_CURG_WORDS = 6,
	GO_TLS_SLOTS = 32,
};

/* The start of runtime.g, which the compiler's own prologues and the debuggers rely on. */
struct g {
	__u64 bottom;
	__u64 top;
	__u64 unused[4];
	__u64 m;
	__u64 sp;
	__u64 pc;
	__u64 self;
};

/* Where a thread keeps its current g, if C code's thread-local variables come after it. */
struct go_tls_slot {
	__u64 thread;
	__u64 address; /* 0 if it has none */
};

/* A read that faults takes long, so what is plainly no pointer is not tried. */
static __always_inline bool read_at(void *into, __u32 size, __u64 address)
{
	return address >> 16 && !(address & (~0ULL << 47 | 7)) &&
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
	__u64 m;
	struct g g;
};

/* An m starts with its g0, the system stack, which points back at it. */
static long try_tls_word(__u32 index, struct go_search *search)
{
	const __u64 address = search->tp - (index + 1) * sizeof(__u64);
	__u64 g;

	if (!read_at(&g, sizeof(g), address))
		return 1;
	const __u64 m = m_of(g);

	if (!m || m_of(word_at(m)) != m)
		return 0;
	search->address = address;
	return 1;
}

static long try_m_word(__u32 index, struct go_search *search)
{
	const __u64 address = word_at(search->m + (GO_CURG_FIRST + index) * sizeof(__u64));
	struct g *g = &search->g;

	if (read_at(g, sizeof(*g), address) && g->m == search->m && g->self == address &&
	    address != word_at(search->m))
		return 1;
	g->self = 0;
	return 0;
}

/* Returns false unless the thread is on its system stack, and has a goroutine. */
static __always_inline bool find_goroutine(struct go_search *search, struct go_tls_slot *slots,
                                           __u32 tid)
{
	struct go_tls_slot *slot = &slots[tid % GO_TLS_SLOTS];
	const __u64 thread = search->tp ^ (__u64)tid << 40;

	if (slot->thread != thread) {
		bpf_loop(GO_TLS_WORDS, try_tls_word, search, 0);
		*slot = (struct go_tls_slot){ thread, search->address };
	}
	const __u64 current = word_at(slot->address);

	search->m = m_of(current);
	if (!search->m || word_at(search->m) != current)
		return false;
	bpf_loop(GO_CURG_WORDS, try_m_word, search, 0);
	return search->g.self && search->g.sp >= search->g.bottom && search->g.sp < search->g.top;
}

/* `record` is that of the thread's own stack, and has room after it. */
static __always_inline void copy_goroutine(void *context, struct task_struct *task,
                                           struct go_tls_slot *slots, struct op_bpf_record *record)
{
#ifdef OP_BPF_X86_64
	if (task->sas_ss_size != GO_SIGNAL_STACK_BYTES || record->end == OP_BPF_END_RING)
		return;
	struct op_goroutine *header = (struct op_goroutine *)(record + 1);
	struct go_search search = { .tp = task->thread.THREAD_POINTER };

	if (!find_goroutine(&search, slots, task->pid))
		return;
	__u64 size = (search.g.top - search.g.sp) & ~7;

	barrier_var(size);
	if (size > OP_GOROUTINE_BYTES)
		size = OP_GOROUTINE_BYTES;
	*header =
		(struct op_goroutine){ OP_GOROUTINE_MAGIC, search.g.sp, search.g.pc, search.g.top };
	record->kind = OP_BPF_RECORD_GOROUTINE;
	record->offset = 0;
	if (!bpf_probe_read_user(header + 1, size, (const void *)search.g.sp))
		op_bpf_emit(context, record, sizeof(*header) + size);
#endif
}
