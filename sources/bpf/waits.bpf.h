/*
 * Chooses the context switches whose stack is taken. A site is a place where one thread leaves the
 * CPU. Where waits there are many and short, one in `odds` is drawn at random. The odds depend only
 * on earlier waits and are sent with each, so the daemon can weigh those drawn without bias.
 */
#pragma once

#include "sources/bpf/common.bpf.h"

enum {
	WAIT_EPOCH_NS = 64000000, /* a site's count of waits is halved this often */
	/* The range of the stacks for that count. Each costs the thread about 10 us. */
	WAIT_MIN_STACKS = 16,
	WAIT_MAX_STACKS = 192,
	/* A stack stands for about this much time, as one of a CPU profile does. */
	WAIT_US_PER_STACK = 1000,
	WAIT_MAX_US = 20000,     /* a longer wait counts as this */
	WAIT_MEMORY_US = 256000, /* the lengths of waits fade over this much waiting */
};

/* Where the user registers have a system call's first argument. */
#ifdef OP_BPF_X86_64
#define PT_REGS_ARGUMENT 14
#else
#define PT_REGS_ARGUMENT 0
#endif

struct wait_site {
	__u64 key;
	__u64 epoch_start;
	__u64 squares; /* of the lengths that `micros` sums */
	__u32 micros;
	__u32 count;
};

struct last_wait {
	__u64 key;
	__u64 time;
	__u32 tid;
};

/* The daemon gives both their size. They are caches: a collision only costs more stacks. */
OP_BPF_ARRAY(wait_sites, struct wait_site, 0);

OP_BPF_ARRAY(wait_threads, struct last_wait, 0);

struct task_struct___waits {
	unsigned int __state;
} RELOCATED;

static __always_inline __u64 mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

static __always_inline void *wait_slot(void *map, __u64 key)
{
	const __u32 index = key % OP_BPF_WAIT_SLOTS;

	return bpf_map_lookup_elem(map, &index);
}

/*
 * The time to a thread's next switch stands in for the length of its wait, which is no longer.
 * Waits that come alone are all drawn, and say nothing of those of a thread that has become busy.
 */
static __always_inline void note_length(const struct last_wait *last, __u64 now)
{
	struct wait_site *site = wait_slot(&wait_sites, last->key);
	__u64 micros = (now - last->time) / 1000 + 1;

	if (!site || site->key != last->key || site->count < WAIT_MIN_STACKS)
		return;
	if (micros > WAIT_MAX_US)
		micros = WAIT_MAX_US;
	if (site->micros > WAIT_MEMORY_US) {
		site->micros /= 2;
		site->squares /= 2;
	}
	site->micros += micros;
	site->squares += micros * micros;
}

/* Counts a wait. Its odds go by the length of the wait that a random moment falls in. */
static __always_inline __u32 draw_odds(struct wait_site *site, __u64 now)
{
	const __u64 age = now - site->epoch_start;

	if (age > WAIT_EPOCH_NS) {
		site->count = age > 2 * WAIT_EPOCH_NS ? 0 : site->count / 2;
		site->epoch_start = now;
	}
	const __u64 by_rate = ++site->count / WAIT_MIN_STACKS;
	const __u64 by_length = (__u64)WAIT_US_PER_STACK * site->micros / (site->squares + 1);
	const __u64 by_cost = site->count / WAIT_MAX_STACKS + 1;
	const __u64 odds = by_length > by_cost ? by_length : by_cost;

	return odds < by_rate ? odds : by_rate;
}

struct wait_draw {
	__u64 site;
	__u64 pc;
	__u32 odds; /* 0 where waits are few */
	bool is_drawn;
};

/*
 * The first argument of a system call is part of the site, so that an interpreter's waits for
 * different descriptors and locks are kept apart. A running thread can be preempted anywhere, so
 * all those places are one site.
 */
static __always_inline struct wait_draw draw_wait(struct task_struct *task, __u64 state, __u64 now)
{
	const __u64 *registers = (const __u64 *)bpf_task_pt_regs(task);
	const __u32 tid = task->pid;
	struct wait_draw draw = {
		.site = mix(0, state << 32 | tid),
		.pc = registers[OP_PT_REGS_PC],
		.is_drawn = true,
	};

	if (state)
		draw.site = mix(mix(mix(draw.site, draw.pc), registers[OP_PT_REGS_SP]),
		                registers[PT_REGS_ARGUMENT]);
	struct last_wait *last = wait_slot(&wait_threads, tid);
	struct wait_site *site = wait_slot(&wait_sites, draw.site);

	if (!last || !site)
		return draw;
	if (last->tid == tid)
		note_length(last, now);
	*last = (struct last_wait){ draw.site, now, tid };
	if (site->key != draw.site)
		*site = (struct wait_site){ .key = draw.site, .epoch_start = now };
	draw.odds = draw_odds(site, now);
	draw.is_drawn = draw.odds <= 1 || bpf_get_prandom_u32() % draw.odds == 0;
	return draw;
}

/* At an event's overflow. Returns false if this switch is to have no sample. */
static __always_inline bool takes_wait(void *context, struct task_struct *task)
{
	if (!task->pid)
		return false;
	const struct wait_draw draw =
		draw_wait(task, BPF_CORE_READ((struct task_struct___waits *)task, __state),
	                  bpf_ktime_get_ns());
	struct op_bpf_record record = { .pc = draw.pc,
		                        .sp = draw.site,
		                        .wanted = draw.odds,
		                        .kind = OP_BPF_RECORD_WAIT,
		                        .end = draw.is_drawn };

	return !draw.odds || !op_bpf_emit(context, &record, 0) || draw.is_drawn;
}
