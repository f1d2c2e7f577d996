/* Starts and ends a reader's process. Either can block, so jobs do both. */
#pragma once

#include "runtimes/jit/protocol.h"
#include "symbols/async.h"

struct op_jit_child {
	struct op_async async;
	struct op_jit_setup setup;
	uint32_t hints_uid;
	uint32_t target;
	uint64_t time; /* at which the target is known to have had its pid */
	/* The rest is for when the job is done. */
	enum op_cause cause; /* why there is no reader */
	uint32_t uid;        /* of the target */
	uint64_t started;    /* when the target did */
	pid_t pid;
	int socket;
	uint8_t *shared; /* the questions, and then the answers */
};

/*
 * The reader replies to `setup` once it runs, and gets its hints only if the target's user is
 * `hints_uid`. op_async_put ends it. NULL when out of memory.
 */
struct op_jit_child *op_jit_child_start(struct op_symbolizer *symbolizer, uint32_t target,
                                        uint64_t time, struct op_jit_setup setup,
                                        uint32_t hints_uid);
/* The first step of that job. Returns a descriptor, or -errno: -ESRCH if the runtime has gone. */
int op_jit_child_open_memory(struct op_jit_child *child);
/* Returns the CPU time that the reader has used, as the kernel counts it. */
uint64_t op_jit_child_cpu_ns(const struct op_jit_child *child);
