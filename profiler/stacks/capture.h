/* Makes a thread's sample from its view and its process's memory. For a snapshot's job. */
#pragma once

#include "profiler/stacks/snapshot.h"
#include "runtimes/walker/client.h"

/* Start from zeroes with the first three set. */
struct op_capturer {
	const struct op_snapshot *snapshot;
	uint64_t regs_mask;
	size_t bytes_left;
	bool has_leader; /* the pid of one that has exited leads to no memory */
	uint8_t *scratch;
	struct op_walker_client *walker;
};

/* Returns the CPU time of the worker that it has used, if any. */
uint64_t op_capturer_close(struct op_capturer *capturer);

/* All of these return 0 or -ENOMEM. */

/* Starts the worker, if one is needed, which takes too long to do between two looks. */
int op_capturer_open(struct op_capturer *capturer);
/* Replaces the thread's view, registers and kernel frames, and drops its stack. */
int op_capture_view(struct op_capturer *capturer, struct op_snapshot_thread *thread,
                    const struct op_thread_view *view);
/* Adds its stack, interpreted frames and mutex. It may take one in `sharers` of the bytes left. */
int op_capture_memory(struct op_capturer *capturer, struct op_snapshot_thread *thread,
                      size_t sharers);
/* Replaces all of its frames by those of a sample. An interpreter's can only be read later. */
int op_capture_sample(struct op_capturer *capturer, struct op_snapshot_thread *thread,
                      const struct op_sample *sample);
