/* Runs at each overflow of an event: copies the user stack that is in use, then calls walkers. */
#include <linux/perf_event.h>

#include "sources/bpf/common.bpf.h"
#include "sources/bpf/goroutine.bpf.h"
#include "sources/bpf/waits.bpf.h"

#define MIN(a, b) ((a) < (b) ? (a) : (b))

enum {
	PAGE_BYTES = 4 << 10,
	/* A top further above the stack pointer than these belongs to some other stack. */
	MAX_MAIN_STACK = 1 << 30,
	MAX_THREAD_STACK = 16 << 20,
	ARGUMENT_BYTES =
		32, /* from start_stack on, which a program's entry point has for a frame */
	MIN_COPY_BYTES = 128,
	EVENT_SLOTS = 64,
	EVENT_WAYS = 4,
	MAX_TICK_OVERFLOWS = 1 << 30, /* a throttled event has all bits set */
};

typedef struct {
	__u64 value;
} local64_t;

struct perf_buffer {
	struct perf_event_mmap_page *user_page;
} RELOCATED;

struct hrtimer {
	__s64 _softexpires;
} RELOCATED;

struct hw_perf_event {
	struct hrtimer hrtimer;
	__u64 interrupts_seq;
	__u64 interrupts;
} RELOCATED;

#define PERF_EV_CAP_SOFTWARE 1

struct perf_event {
	int event_caps;
	local64_t count;
	struct perf_event_attr attr;
	struct hw_perf_event hw;
	struct perf_event *parent;
	struct perf_buffer *rb;
} RELOCATED;

struct bpf_perf_event_data_kern {
	struct perf_event *event;
} RELOCATED;

struct bpf_perf_event_data {
	__u64 registers[OP_BPF_CONTEXT_REGISTERS];
	__u64 sample_period;
};

/* The start of struct perf_event_attr. */
struct attr_head {
	__u32 type;
	__u32 size;
	__u64 config;
	__u64 unused[3];
	__u64 flags;
};

#define ATTR_EXCLUDE_KERNEL (1 << 5)
#define ATTR_FREQ (1 << 10)

struct last_overflow {
	__u64 event;
	__u64 count;
	__u64 period;
	__u64 tick;    /* of the scheduler */
	__u64 in_tick; /* the kernel's count of the event's overflows in it, for throttling */
	__u64 own_calls;
};

struct buffer {
	struct last_overflow overflows[EVENT_SLOTS + EVENT_WAYS];
	struct go_tls_slot go_slots[GO_TLS_SLOTS];
	bool by_page;
	struct op_bpf_record record;
	__u8 bytes[OP_BPF_CHUNK_BYTES];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct buffer));
} buffers SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct op_bpf_controls));
} controls SEC(".maps");

static __always_inline const struct op_bpf_controls *current_controls(void)
{
	const __u32 only = 0;

	return bpf_map_lookup_elem(&controls, &only);
}

static __always_inline struct last_overflow *last_overflow_of(struct buffer *buffer, __u64 event)
{
	struct last_overflow *ways =
		&buffer->overflows[(event * 0x9e3779b97f4a7c15 >> 32) % EVENT_SLOTS];

	for (int way = EVENT_WAYS - 1; way > 0; way--)
		if (ways[way].event == event || !ways[way].event)
			return &ways[way];
	return ways;
}

static __always_inline __s64 lateness(struct perf_event *event)
{
	return bpf_ktime_get_ns() - BPF_CORE_READ(event, hw.hrtimer._softexpires);
}

/* What an event's count tells of the overflows that the program has not seen. */
enum gap_meaning {
	GAP_NOTHING,
	GAP_LIKELY, /* a virtual CPU that is paused leaves a gap too */
	GAP_CERTAIN,
};

static __always_inline __u64 unseen_by_count(const struct last_overflow *last,
                                             const struct last_overflow *now, __s64 late)
{
	const __s64 span = now->count - last->count - late;
	const __u64 period = now->period > last->period ? now->period : last->period;
	const __u64 periods = span > 0 ? ((__u64)span + period / 8) / period : 0;
	const bool is_steady = period - MIN(now->period, last->period) <= period / 8;

	return periods > 1 && is_steady ? periods - 1 : 0;
}

/* This is never too many, but lacks those of earlier ticks. */
static __always_inline __u64 unseen_in_tick(const struct last_overflow *last,
                                            const struct last_overflow *now)
{
	const __u64 unseen = now->in_tick - 1 - (now->tick == last->tick ? last->in_tick : 0);

	return (unseen | now->in_tick) < MAX_TICK_OVERFLOWS && now->own_calls == last->own_calls
	               ? unseen
	               : 0;
}

/*
 * The kernel runs no program inside another one, or inside a system call on a map, and then drops
 * the sample without a word. The event shows it at the next overflow. A timer that fires late has
 * skipped its periods for another reason, so it is judged by when it was due.
 */
static __always_inline void count_missed(struct bpf_perf_event_data *context, struct buffer *buffer,
                                         struct perf_event *event, bool is_clock,
                                         enum gap_meaning meaning)
{
	struct last_overflow *last = last_overflow_of(buffer, (__u64)event);
	struct op_bpf_cpu *cpu = op_bpf_of_this_cpu(&cpus);
	const struct op_bpf_controls *shared = current_controls();

	if (!cpu || !shared)
		return;
	struct last_overflow now = {
		.event = (__u64)event,
		.period = context->sample_period,
		.tick = BPF_CORE_READ(event, hw.interrupts_seq),
		.in_tick = BPF_CORE_READ(event, hw.interrupts),
		.own_calls = shared->own_calls,
	};
	const __s64 late = is_clock ? lateness(event) : 0;

	if (bpf_core_read(&now.count, sizeof(now.count), &event->count))
		return;
	if (last->event == now.event) {
		const __u64 due = meaning == GAP_NOTHING ? 0 : unseen_by_count(last, &now, late);
		const __u64 dropped = meaning == GAP_CERTAIN ? due : unseen_in_tick(last, &now);

		cpu->gaps += due || dropped;
		cpu->dropped += dropped;
		cpu->missed += due - MIN(due, dropped);
	}
	cpu->overflows += meaning != GAP_CERTAIN;
	/* A timer goes on from the end of its handler, which a hypervisor may have held up. */
	now.count += late;
	*last = now;
}

static __always_inline enum gap_meaning gap_meaning_of(const struct attr_head *attr,
                                                       bool is_software, bool is_clock)
{
	if (is_software && !is_clock)
		return attr->flags & ATTR_FREQ ? GAP_NOTHING : GAP_CERTAIN;
	/* An interrupt that can be masked comes late by a count that nothing tells. */
	return attr->flags & ATTR_EXCLUDE_KERNEL || !(is_clock || OP_PMU_HAS_NMI) ? GAP_NOTHING
	                                                                          : GAP_LIKELY;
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

static __always_inline bool is_switch(struct perf_event *event)
{
	struct attr_head attr;

	return !bpf_core_read(&attr, sizeof(attr), &event->attr) &&
	       attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES;
}

SEC("perf_event")
int op_on_sample(struct bpf_perf_event_data *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct buffer *buffer = op_bpf_of_this_cpu(&buffers);
	struct perf_event *event = BPF_CORE_READ((struct bpf_perf_event_data_kern *)context, event);
	struct attr_head attr;

	if (!buffer)
		return KEEP_SAMPLE;
	const bool is_taken = !config.draws_waits || !is_switch(event) || takes_wait(context, task);

	/* The copy comes before any other branch, or the verifier goes through it once for each. */
	if (is_taken && config.copies_stacks && is_wanted(task))
		copy_stack(context, buffer, event, task);
	if (bpf_core_read(&attr, sizeof(attr), &event->attr))
		return KEEP_SAMPLE;
	/* From Linux 6.4 a clock's type is replaced by that of a PMU of its own. */
	const bool is_software = BPF_CORE_READ(event, event_caps) & PERF_EV_CAP_SOFTWARE;
	const bool is_clock = is_software && attr.type != PERF_TYPE_BREAKPOINT &&
	                      attr.config <= PERF_COUNT_SW_TASK_CLOCK;

	count_missed(context, buffer, event, is_clock,
	             gap_meaning_of(&attr, is_software, is_clock));
	/* This stands in for exclude_idle, under which idle time would look like a gap. */
	if (!is_taken || (is_clock && task->flags & PF_IDLE))
		return DROP_SAMPLE;
	return is_wanted(task) ? op_bpf_call_next(context) : KEEP_SAMPLE;
}
