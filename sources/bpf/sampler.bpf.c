/* Runs at each overflow of an event: copies the user stack that is in use, then calls walkers. */
#include <linux/types.h>

enum {
	EVENT_SLOTS = 64,
	EVENT_WAYS = 4,
	MAX_TICK_OVERFLOWS = 1 << 30, /* a throttled event has all bits set */
	MIN_HARDWARE_PERIOD = 20000,  /* an interrupt may come later than a shorter one lasts */
};

struct last_overflow {
	__u64 event; /* its id; these rise */
	__u64 count;
	__u64 period;
	__u64 tick;    /* of the scheduler */
	__u64 in_tick; /* the kernel's count of the event's overflows in it, for throttling */
};

struct last_overflows {
	struct last_overflow of[EVENT_SLOTS + EVENT_WAYS];
	__u64 newest_evicted;
};

#define BUFFER_EXTRA struct last_overflows overflows
#include "sources/bpf/stack.bpf.h"
#include "sources/bpf/waits.bpf.h"

struct perf_event___origin {
	__u64 id;
	unsigned int attach_state;
} RELOCATED;

#define PERF_ATTACH_TASK 4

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

#define ATTR_FREQ (1 << 10)
#define ATTR_PRECISE (3 << 15)

static __always_inline struct last_overflow *last_overflow_of(struct buffer *buffer, __u64 event)
{
	struct last_overflow *ways =
		&buffer->overflows.of[(event * 0x9e3779b97f4a7c15 >> 32) % EVENT_SLOTS];

	for (int way = EVENT_WAYS - 1; way > 0; way--)
		if (ways[way].event == event || !ways[way].event)
			return &ways[way];
	return ways;
}

static __always_inline __u64 unseen_by_count(const struct last_overflow *last,
                                             const struct last_overflow *now)
{
	const __s64 span = now->count - last->count;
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

	return (unseen | now->in_tick) < MAX_TICK_OVERFLOWS ? unseen : 0;
}

/* The kernel drops a sample inside other BPF code without a word. The next overflow shows it. */
static __always_inline void count_dropped(struct buffer *buffer, struct perf_event *event,
                                          __u64 period, bool count_tells)
{
	const struct perf_event___origin *origin = (void *)event;
	const __u64 id = BPF_CORE_READ(origin, id);
	struct last_overflow *last = last_overflow_of(buffer, id);
	struct op_bpf_cpu *cpu = op_bpf_of_this_cpu(&cpus);
	struct last_overflow now = {
		.event = id,
		.period = period,
		.tick = BPF_CORE_READ(event, hw.interrupts_seq),
		.in_tick = BPF_CORE_READ(event, hw.interrupts),
	};

	if (!cpu || bpf_core_read(&now.count, sizeof(now.count), &event->count))
		return;
	if (last->event != id) {
		__u64 *evicted = &buffer->overflows.newest_evicted;
		/* A task's event has had the program since its count was 0. */
		const bool is_new =
			id > *evicted && BPF_CORE_READ(origin, attach_state) & PERF_ATTACH_TASK;

		*evicted = last->event > *evicted ? last->event : *evicted;
		*last = (struct last_overflow){ .event = is_new ? id : 0, .period = period };
	}
	if (last->event) {
		const __u64 dropped =
			count_tells ? unseen_by_count(last, &now) : unseen_in_tick(last, &now);

		cpu->gaps += dropped > 0;
		cpu->dropped += dropped;
	}
	cpu->overflows++;
	*last = now;
}

static __always_inline bool is_precise(const struct attr_head *attr)
{
	return attr->flags & ATTR_PRECISE ||
	       (config.ibs_types && config.ibs_types >> attr->type % 64 & 1);
}

/* Whether every period of an event's count ends in an overflow of its own. */
static __always_inline bool count_tells(struct perf_event *event, const struct attr_head *attr,
                                        __u64 period)
{
	if (BPF_CORE_READ(event, event_caps) & PERF_EV_CAP_SOFTWARE)
		return !(attr->flags & ATTR_FREQ);
	/* An interrupt that can be masked comes late by a count that nothing tells. */
	return OP_PMU_HAS_NMI && period >= MIN_HARDWARE_PERIOD && !is_precise(attr);
}

static __always_inline bool is_switch(const struct attr_head *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES;
}

SEC("perf_event")
int op_on_sample(struct bpf_perf_event_data *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct buffer *buffer = op_bpf_of_this_cpu(&buffers);
	struct perf_event *event = BPF_CORE_READ((struct bpf_perf_event_data_kern *)context, event);
	const __u64 period = context->sample_period;
	struct attr_head attr;

	if (!buffer || bpf_core_read(&attr, sizeof(attr), &event->attr))
		return KEEP_SAMPLE;
	const bool is_taken = !config.draws_waits || !is_switch(&attr) || takes_wait(context, task);

	/*
	 * The copy comes before any other branch, or the verifier goes through it once for each. A
	 * precise sample has other registers than the thread by now, and the kernel's own copy.
	 */
	if (is_taken && config.copies_stacks && !is_precise(&attr) && is_wanted(task))
		copy_stack(context, buffer, event, task);
	count_dropped(buffer, event, period, count_tells(event, &attr, period));
	if (!is_taken)
		return DROP_SAMPLE;
	return is_wanted(task) ? op_bpf_call_next(context) : KEEP_SAMPLE;
}
