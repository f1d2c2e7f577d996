/*
 * Copies what a JIT runtime's reader needs and the sample lacks: the registers and the stack, where
 * the run takes none, and the frames that a virtual thread has in the heap.
 */
#include "sources/bpf/common.bpf.h"

#include "runtimes/jit/captured.h"

#define OP_WALKER_PROCESS struct op_jit_process
#include "sources/bpf/walker.bpf.h"

enum {
	WORD = 8,
	/* Above the frame at rbp. It holds a compiled frame, and lets a caller bear out a name. */
	CALLER_BYTES = 512,
	MAX_THREAD_STACK = 16 << 20,
	THREAD_SLOTS = 1024,
	MAX_CHUNKS = 64,
	LINK_WORDS = 2,
	FORWARDED = 3, /* in an object's mark word */
	/* In x86-64's pt_regs. */
	PT_R15 = 0,
	PT_RBP = 4,
	PT_WORDS = 20,
};

struct java_thread {
	__u64 tp;
	__u64 address;
};

/* Native code reuses r15, so each thread's is kept from its last sample in Java code. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, THREAD_SLOTS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct java_thread));
} java_threads SEC(".maps");

/* In the walk's scratch, where the verifier does not follow each value that a loop gives it. */
struct progress {
	__u64 used;
	__u64 from;
	__u64 end;
	__u64 chunk;
	__u64 failed;
	__u64 pt[PT_WORDS];
};

struct copy {
	struct op_bpf_walk *out;
	const struct op_chunk_layout *layout;
};

static __always_inline struct progress *progress_of(struct op_bpf_walk *out)
{
	return (struct progress *)out->scratch;
}

static __always_inline __u64 number_at(struct progress *progress, __u64 address, __u32 size)
{
	__u64 number = 0;

	progress->failed |= bpf_probe_read_user(&number, size, (const void *)address);
	return number;
}

static __always_inline __u64 reference_at(struct progress *progress,
                                          const struct op_chunk_layout *layout, __u64 address)
{
	if (!layout->is_narrow)
		return number_at(progress, address, WORD);
	const __u64 narrow = number_at(progress, address, sizeof(__u32));

	return narrow ? layout->heap_base + (narrow << layout->shift % 32) : 0;
}

/* A collector that has copied an object may be about to reuse its place. */
static __always_inline bool has_moved(struct progress *progress, __u64 object)
{
	return (number_at(progress, object, WORD) & FORWARDED) == FORWARDED;
}

/* Appends the next piece of the target's memory from `from` to `end`. Returns 1 after the last. */
static long copy_piece(__u32 step, struct copy *copy)
{
	struct progress *progress = progress_of(copy->out);
	__u64 size = OP_BPF_WALK_SLACK - progress->from % OP_BPF_WALK_SLACK;
	__u64 used = progress->used;

	if (progress->from >= progress->end)
		return 1;
	if (size > progress->end - progress->from)
		size = progress->end - progress->from;
	if (size > OP_BPF_WALK_BYTES - used)
		size = OP_BPF_WALK_BYTES - used;
	barrier_var(size);
	barrier_var(used);
	if (!size || size > OP_BPF_WALK_SLACK || used > OP_BPF_WALK_BYTES ||
	    bpf_probe_read_user(copy->out->bytes + used, size, (const void *)progress->from))
		return 1;
	progress->used = used + size;
	progress->from += size;
	return 0;
}

static __always_inline void copy_range(struct copy *copy, __u64 from, __u64 end)
{
	progress_of(copy->out)->from = from;
	progress_of(copy->out)->end = end;
	bpf_loop(OP_BPF_WALK_BYTES / OP_BPF_WALK_SLACK + 2, copy_piece, copy, 0);
}

/* Returns room for a header, or NULL. */
static __always_inline void *reserve(struct op_bpf_walk *out, __u64 size)
{
	__u64 used = progress_of(out)->used;

	barrier_var(used);
	if (used > OP_BPF_WALK_BYTES - size)
		return NULL;
	progress_of(out)->used = used + size;
	return out->bytes + used;
}

/* Appends `chunk`, and goes on to its parent. Returns 1 if there is none, or no more can follow. */
static long copy_chunk(__u32 step, struct copy *copy)
{
	const struct op_chunk_layout *layout = copy->layout;
	struct progress *progress = progress_of(copy->out);
	const __u64 chunk = progress->chunk;

	if (!chunk || has_moved(progress, chunk))
		return 1;
	const __u64 size = number_at(progress, chunk + layout->size, sizeof(__u32));
	const __u64 sp = number_at(progress, chunk + layout->sp, sizeof(__u32));
	const __u64 field = number_at(progress, chunk + layout->bottom, sizeof(__u32));
	const __u64 bottom = layout->bottom_is_from_end ? size - field : field;
	const __u64 stack = chunk + layout->stack;

	if (progress->failed)
		return 1;
	if (sp < bottom) {
		struct op_frozen_chunk *header = reserve(copy->out, sizeof(*header));
		const __u64 first = sp - LINK_WORDS;

		if (!header)
			return 1;
		copy_range(copy, stack + first * WORD, stack + size * WORD);
		*header = (struct op_frozen_chunk){ (progress->from - stack) / WORD - first,
			                            bottom - first };
		if (progress->from != progress->end)
			return 1;
	}
	progress->chunk = reference_at(progress, layout, chunk + layout->parent);
	return 0;
}

static __always_inline __u64 find_java_thread(const struct op_chunk_layout *layout,
                                              const struct op_bpf_thread *thread, __u64 r15)
{
	const __u32 slot = (thread->tp * 0x9e3779b97f4a7c15 >> 32) % THREAD_SLOTS;
	struct java_thread *known = bpf_map_lookup_elem(&java_threads, &slot);

	if (!known)
		return 0;
	if (thread->pc >= layout->code_start && thread->pc < layout->code_end) {
		*known = (struct java_thread){ thread->tp, r15 };
		return r15;
	}
	return known->tp == thread->tp ? known->address : r15;
}

/* Only the sampled thread freezes and thaws these frames, so they are those of the sample. */
static __always_inline void copy_frozen(struct copy *copy, const struct op_bpf_thread *thread)
{
	const struct op_chunk_layout *layout = copy->layout;
	struct progress *progress = progress_of(copy->out);
	const __u64 java_thread = find_java_thread(layout, thread, progress->pt[PT_R15]);
	const __u64 entry = number_at(progress, java_thread + layout->entry, WORD);

	if (entry - thread->sp >= MAX_THREAD_STACK)
		return;
	struct op_frozen *frozen = reserve(copy->out, sizeof(*frozen));
	const __u64 continuation = number_at(progress, entry + layout->continuation, WORD);

	if (!frozen)
		return;
	progress->chunk = reference_at(progress, layout, continuation + layout->tail);
	progress->failed |= has_moved(progress, continuation);
	bpf_loop(MAX_CHUNKS, copy_chunk, copy, 0);
	*frozen = (struct op_frozen){ entry, !progress->chunk && !progress->failed };
}

/* A thread's stack ends below its thread pointer, and the main one's at a page that is unmapped. */
static __always_inline __u64 wanted_bytes(__u64 copy, const struct op_bpf_thread *thread, __u64 rbp)
{
	const __u64 to_frame = (rbp - thread->sp) & -WORD;

	if (copy == OP_JIT_COPY_LEAF)
		return CALLER_BYTES + (to_frame < OP_JIT_LEAF_BYTES - CALLER_BYTES ? to_frame : 0);
	return thread->tp - thread->sp < OP_BPF_WALK_BYTES ? (thread->tp - thread->sp) & -WORD
	                                                   : OP_BPF_WALK_BYTES;
}

static __u32 op_walk(const struct op_jit_process *process, const struct op_bpf_thread *thread,
                     struct op_bpf_walk *out)
{
	struct op_jit_capture *capture = (struct op_jit_capture *)out->bytes;
	struct progress *progress = progress_of(out);
	struct copy copy = { out, &process->chunks };
	const __u64 *pt = progress->pt;

	progress->used = sizeof(*capture);
	progress->failed = 0;
	if (thread->sp % WORD ||
	    bpf_probe_read_kernel(progress->pt, sizeof(progress->pt),
	                          (const void *)bpf_task_pt_regs(bpf_get_current_task_btf())))
		return 0;
	/* rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, rip, and r8 to r15. */
	*capture = (struct op_jit_capture){
		OP_JIT_CAPTURE_MAGIC,
		.regs = { pt[10], pt[5], pt[11], pt[12], pt[13], pt[14], pt[4], pt[19], pt[16],
		          pt[9], pt[8], pt[7], pt[6], pt[3], pt[2], pt[1], pt[0] },
	};
	if (process->copy)
		copy_range(&copy, thread->sp,
		           thread->sp + wanted_bytes(process->copy, thread, pt[PT_RBP]));
	capture->stack_size = progress->used - sizeof(*capture);
	if (process->chunks.entry)
		copy_frozen(&copy, thread);
	capture->frozen_size = progress->used - sizeof(*capture) - capture->stack_size;
	return progress->used > sizeof(*capture) ? progress->used : 0;
}
