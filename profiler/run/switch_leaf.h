/*
 * The kernel's chain for a sample that BPF took at sched_switch begins in the program and in the
 * tracepoint's own functions. The thread is in the scheduler, below those.
 */
#pragma once

#include "base/sample.h"

/* Start from zeroes. */
struct op_switch_leaf {
	uint64_t pc; /* in __schedule, and the same at every switch; 0 if it is not known */
	bool was_sought;
};

/*
 * Returns any sample, and such a one with its pc in the scheduler. Unless `keeps_chain`, its chain
 * was taken only for that.
 */
struct op_sample op_switch_leaf_apply(struct op_switch_leaf *leaf, const struct op_sample *sample,
                                      bool keeps_chain);
