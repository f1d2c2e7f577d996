/* One sample of a running thread, from a perf event of its own. */
#pragma once

#include "base/sample.h"

struct op_one_sample {
	int fd; /* polls ready once the sample is there, or the thread has gone */
	void *ring;
	uint64_t regs_mask;
};

/* Returns 0 or -errno. Without privileges, the sample waits until the thread is in user mode. */
int op_one_sample_open(struct op_one_sample *event, uint32_t tid, uint64_t regs_mask);
/* Fills in `pc`, `flags` and `capture`, which point into the ring. False if there is none yet. */
bool op_one_sample_take(const struct op_one_sample *event, struct op_sample *sample);
/* Does nothing unless it is open. Start from zeroes. */
void op_one_sample_close(struct op_one_sample *event);
