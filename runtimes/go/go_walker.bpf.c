/* Copies the stack of the goroutine for which a thread works on its system stack. */
#include "sources/bpf/common.bpf.h"

#include "base/goroutine.h"

#define OP_WALKER_PROCESS struct op_go_layout
#include "sources/bpf/walker.bpf.h"

/* The start of runtime.g, which the compiler's own prologues and the debuggers rely on. */
struct g {
	__u64 bottom;
	__u64 top;
	__u64 unused[4];
	__u64 m;
	__u64 sp;
	__u64 pc;
};

static __always_inline __u64 word_at(__u64 address)
{
	__u64 word;

	return bpf_probe_read_user(&word, sizeof(word), (const void *)address) ? 0 : word;
}

static __u32 op_walk(const struct op_go_layout *layout, const struct op_bpf_thread *thread,
                     struct op_bpf_walk *out)
{
	struct op_goroutine *header = (struct op_goroutine *)out->bytes;
	const __u64 current = word_at(thread->tp + layout->g);
	const __u64 m = current ? word_at(current + __builtin_offsetof(struct g, m)) : 0;
	struct g g;

	/* An m starts with its g0, the system stack. */
	if (!m || word_at(m) != current ||
	    bpf_probe_read_user(&g, sizeof(g), (const void *)word_at(m + layout->curg)) ||
	    g.m != m || g.sp < g.bottom || g.sp >= g.top)
		return 0;
	__u64 size = (g.top - g.sp) & ~7;

	barrier_var(size);
	if (size > OP_GOROUTINE_BYTES)
		size = OP_GOROUTINE_BYTES;
	*header = (struct op_goroutine){ OP_GOROUTINE_MAGIC, g.sp, g.pc, g.top };
	return bpf_probe_read_user(header + 1, size, (const void *)g.sp) ? 0
	                                                                 : sizeof(*header) + size;
}
