/*
 * Makes samples of one thread's time, which is cut into spans where its state changes. A wait with
 * a stack of its own is one sample. Other spans go through a pool.
 */
#pragma once

#include "profiler/run/time_pool.h"

/* A wait this long is not like its site's others, so it neither stands for them nor they for it. */
#define OP_LONG_WAIT_NS (20 * NS_PER_MS)

enum op_thread_state {
	OP_THREAD_RUNNING,
	OP_THREAD_BLOCKED,
	OP_THREAD_RUNNABLE,
	OP_THREAD_EXITED,
};

/* What all threads of a run share. Start from zeroes with the first two fields set. */
struct op_time_totals {
	struct op_recorder *recorder;
	uint64_t *received; /* each sample made is counted here, by CPU */
	uint64_t total_ns;
	size_t bytes; /* of the threads' sites and pools */
};

/* A place where a thread waits so often that only some of its stacks are taken. */
struct op_wait_site {
	uint64_t key;
	uint64_t used_at;
	struct op_time_pool blocked;
	struct op_time_pool runnable;
};

/* Start from zeroes with the ids set. */
struct op_thread_time {
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;
	uint64_t cgroup; /* of its last sample */
	enum op_thread_state state;
	bool is_presumed; /* only a snapshot has told its state */
	uint64_t since;   /* the time up to which it has been accounted for */

	/* The wait that it is in, or is about to begin. */
	uint64_t began; /* when it entered its state */
	bool has_stack;
	enum op_cause why_no_stack; /* none for a new thread, which has no stack yet */
	struct op_resolved_sample stack;
	/* From the thread; a wait that ended earlier may have had another. */
	uint64_t stack_read_at;
	uint32_t read_tries;
	uint64_t first_switches; /* as the first snapshot counted them */
	bool lacks_jit_names;    /* in the stack that it is presumed to have */
	bool lacks_rules;        /* for the same */
	bool awaits_stack;       /* its next sample is one that was read from it */
	struct op_wait_draw draw;
	uint64_t left_at;              /* when its latest wait began */
	struct op_summed_waits summed; /* the latest that it was told of */

	struct op_time_pool running;
	OP_VECTOR(struct op_wait_site) sites;
};

static inline bool op_thread_is_away(const struct op_thread_time *thread)
{
	return thread->state == OP_THREAD_BLOCKED || thread->state == OP_THREAD_RUNNABLE;
}

/* The snapshot came a moment after the start, so a thread's first record may know better. */
static inline void op_thread_time_confirm(struct op_thread_time *thread, enum op_thread_state was)
{
	if (thread->is_presumed && op_thread_is_away(thread) != (was != OP_THREAD_RUNNING)) {
		thread->state = was;
		thread->has_stack = false;
	}
	thread->is_presumed = false;
}

/* Accounts for the time from `since` to `time`, in the thread's present state. */
void op_thread_time_advance(struct op_time_totals *totals, struct op_thread_time *thread,
                            uint64_t time);
/* Returns `cause`, unless no wait can have a stack. */
enum op_cause op_why_no_wait_stack(const struct op_time_totals *totals, enum op_cause cause);
/* These three advance to the change that they make. */
void op_thread_time_enter(struct op_time_totals *totals, struct op_thread_time *thread,
                          enum op_thread_state state, uint64_t time);
void op_thread_time_leave(struct op_time_totals *totals, struct op_thread_time *thread,
                          uint64_t time, bool is_preempted, struct op_wait_draw draw);
void op_thread_time_add_earlier_wait(struct op_time_totals *totals, struct op_thread_time *thread,
                                     const struct op_earlier_wait *wait);
/* Takes time that had passed for running as waits, unless that has been done. */
void op_thread_time_add_sum(struct op_time_totals *totals, struct op_thread_time *thread,
                            const struct op_summed_waits *sum);
/* Another thread may name one that waits. The rest of the wait has the name that it has now. */
void op_thread_time_rename(struct op_time_totals *totals, struct op_thread_time *thread,
                           uint64_t time);
/* Takes a sample of the clock, which tells what the thread runs. */
void op_thread_time_tick(struct op_time_totals *totals, struct op_thread_time *thread,
                         const struct op_resolved_sample *sample);
/* Makes samples of the pools that have been held long enough, or of `all`. */
void op_thread_time_flush(struct op_time_totals *totals, struct op_thread_time *thread,
                          uint64_t now, bool all);
void op_thread_time_rotate(struct op_time_totals *totals, struct op_thread_time *thread,
                           const struct op_stack_store *old);
/* Frees what the thread holds, but not the thread. */
void op_thread_time_clear(struct op_time_totals *totals, struct op_thread_time *thread);
