/*
 * Names for one process's anonymous code, from its /tmp/perf-PID.map, as the process sees that
 * path and that pid. Any thread may use one; only op_jit_name waits.
 */
#pragma once

#include "symbols/internal.h"

struct op_jit;

/*
 * For the process that has `pid` at `time`. `parent`, which may be NULL, is that of the process it
 * was forked from. NULL when out of memory.
 */
struct op_jit *op_jit_new(struct op_symbols *symbols, uint32_t pid, uint64_t time,
                          struct op_jit *parent);
/* Takes NULL. */
void op_jit_put(struct op_jit *jit);

enum op_jit_step {
	OP_JIT_LOCATE = 1 << 0, /* hold on to the process's /tmp while it can be reached */
	OP_JIT_READ = 1 << 1,   /* take in what the file has gained */
	OP_JIT_FINISH = 1 << 2, /* the process has ended: after this, the file may be another's */
};

void op_jit_ask(struct op_jit *jit, uint32_t steps);
/* Has the file read, and names frames whose offsets are addresses. Gives 0 or -ENOMEM. */
int op_jit_name(struct op_jit *jit, uint64_t deadline, const struct op_frame *frames, size_t count,
                struct op_name *names, struct op_arena *strings);
