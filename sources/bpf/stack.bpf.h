/* Copies the user stack that is in use, for the programs that run before a sample. */
#pragma once

#include "sources/bpf/common.bpf.h"
#include "sources/bpf/event.bpf.h"
#include "sources/bpf/goroutine.bpf.h"

#define MIN(a, b) ((a) < (b) ? (a) : (b))

enum {
	PAGE_BYTES = 4 << 10,
	/* A top further above the stack pointer than these belongs to some other stack. */
	MAX_MAIN_STACK = 1 << 30,
	MAX_THREAD_STACK = 16 << 20,
	ARGUMENT_BYTES =
		32, /* from start_stack on, which a program's entry point has for a frame */
	MIN_COPY_BYTES = 128,
};

struct buffer {
#ifdef BUFFER_EXTRA
	BUFFER_EXTRA;
#endif
	struct go_tls_slot go_slots[GO_TLS_SLOTS];
	bool by_page;
	struct op_bpf_record record;
	__u8 bytes[OP_BPF_CHUNK_BYTES];
};

OP_BPF_ARRAY(buffers, struct buffer, 0);

OP_BPF_ARRAY(controls, struct op_bpf_controls, BPF_F_MMAPABLE);

static __always_inline const struct op_bpf_controls *current_controls(void)
{
	return op_bpf_only_entry(&controls);
}

/* Returns how much a stack may take of the ring. The last eighth is kept for samples. */
static __always_inline __u64 room_in_ring(struct perf_event *event)
{
	struct perf_event *owner = BPF_CORE_READ(event, parent) ?: event;
	const char *page = (const char *)BPF_CORE_READ(owner, rb, user_page);
	struct {
		__u64 head;
		__u64 tail;
		__u64 offset;
		__u64 size;
	} ring;

	if (bpf_probe_read_kernel(
		    &ring, sizeof(ring),
		    page + __builtin_offsetof(struct perf_event_mmap_page, data_head)))
		return MIN_COPY_BYTES;
	const __s64 room = ring.size - ring.size / 8 - (ring.head - ring.tail);

	return room > 2 * MIN_COPY_BYTES ? (__u64)room / 16 * 8 : MIN_COPY_BYTES;
}

/* A thread's stack ends below its thread pointer, in glibc and in musl. */
static __always_inline void measure_stack(struct task_struct *task,
                                          const struct op_bpf_thread *thread,
                                          struct op_bpf_record *record)
{
	const __u64 to_main_top =
		BPF_CORE_READ(task, mm, start_stack) + ARGUMENT_BYTES - thread->sp;
	const __u64 to_thread_top = thread->tp - thread->sp;
	const __u64 to_top = MIN(to_main_top, to_thread_top);

	if (to_top <= OP_BPF_STACK_BYTES) {
		record->wanted = to_top;
		record->end = OP_BPF_END_TOP;
	} else if (to_main_top < MAX_MAIN_STACK ||
	           (to_thread_top < MAX_THREAD_STACK && task->pid != task->tgid)) {
		record->wanted = config.innermost_bytes;
		record->end = OP_BPF_END_LIMIT;
	} else {
		const struct op_bpf_controls *now = current_controls();

		record->wanted = now ? now->guessed_bytes : 0;
		record->end = OP_BPF_END_GUESS;
	}
}

struct copy {
	void *context;
	struct buffer *buffer;
};

/*
 * Sends the next piece, and returns 1 after the last. One page that was never touched fails a whole
 * read, so the rest then goes page by page. Below a known top, such pages are passed over.
 */
static long copy_piece(__u32 step, struct copy *copy)
{
	struct op_bpf_record *record = &copy->buffer->record;
	const __u64 from = record->sp + record->offset;

	if (record->offset >= record->wanted)
		return 1;
	__u64 size = MIN(record->wanted - record->offset, OP_BPF_CHUNK_BYTES);

	if (copy->buffer->by_page)
		size = MIN(size, PAGE_BYTES - from % PAGE_BYTES);
	barrier_var(size);
	if (size > OP_BPF_CHUNK_BYTES)
		return 1;
	if (!bpf_probe_read_user(copy->buffer->bytes, size, (const void *)from)) {
		if (!op_bpf_emit(copy->context, record, size))
			return 1;
	} else if (!copy->buffer->by_page) {
		copy->buffer->by_page = true;
		return 0;
	} else if (record->end != OP_BPF_END_TOP) {
		return 1;
	}
	record->offset += size;
	return 0;
}

static __always_inline void copy_stack(void *context, struct buffer *buffer,
                                       struct perf_event *event, struct task_struct *task)
{
	struct op_bpf_record *record = &buffer->record;
	struct copy copy = { context, buffer };
	struct op_bpf_thread thread;

	if (!op_bpf_read_thread(task, &thread))
		return;
	*record = (struct op_bpf_record){ .pc = thread.pc, .sp = thread.sp };
	bpf_probe_read_user(&record->below_sp, sizeof(record->below_sp),
	                    (const __u64 *)thread.sp - 1);
	buffer->by_page = false;
	measure_stack(task, &thread, record);

	const __u64 room = room_in_ring(event);

	if (record->wanted > room) {
		record->wanted = room;
		record->end = OP_BPF_END_RING;
	}
	if (record->wanted)
		bpf_loop(OP_BPF_STACK_BYTES / PAGE_BYTES + 2, copy_piece, &copy, 0);
	copy_goroutine(context, task, buffer->go_slots, record);
}

static __always_inline bool is_bystander(struct task_struct *task)
{
	const __u32 bit = op_bpf_pid_in(task, config.pid_namespace) % OP_BPF_BYSTANDER_BITS;
	const struct op_bpf_controls *now = current_controls();

	return now && now->bystanders[bit / 64] >> bit % 64 & 1;
}

static __always_inline bool is_wanted(struct task_struct *task)
{
	return BPF_CORE_READ(task, mm) && !(config.has_bystanders && is_bystander(task));
}
