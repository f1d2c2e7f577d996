/*
 * Stacks of waits that no context switch gave a sample of, read from the waiting threads: those
 * that began before the run, and long ones that BPF did not draw. For the run's thread.
 */
#pragma once

#include "profiler/run/recorder.h"
#include "profiler/stacks/snapshot.h"

/* Returns NULL when out of memory. */
struct op_snapshotter *op_first_stacks_open(const struct op_plan *plan);

typedef void op_first_stack_visitor(void *context, const struct op_snapshot_thread *thread);

/*
 * Visits every thread of the run's targets. It holds up draining, so it gives up on processes that
 * do not answer soon. Returns how many could not be read.
 */
size_t op_first_stacks_read(struct op_snapshotter *snapshotter, struct op_tasks *tasks,
                            op_first_stack_visitor *visit, void *context);

/* The same for one thread, which is passed over if it cannot be read by `deadline`. */
void op_first_stacks_read_one(struct op_snapshotter *snapshotter, struct op_tasks *tasks,
                              uint32_t pid, uint32_t tid, uint64_t deadline,
                              op_first_stack_visitor *visit, void *context);

/* Whether a JIT runtime's reader saw some of its code too late to vouch for the names. */
bool op_first_stack_lacks_jit_names(const struct op_recorder *recorder,
                                    const struct op_resolved_sample *resolved);

/* Whether it is cut because a file's unwind tables were not ready. */
bool op_first_stack_lacks_rules(const struct op_recorder *recorder,
                                const struct op_resolved_sample *resolved);

/*
 * Resolves the stack of one blocked thread. Returns when it was read; or 0 if it could not be by
 * `deadline`, or if `may_wait` and its frames are not known yet.
 */
uint64_t op_first_stack_of(struct op_snapshotter *snapshotter, struct op_recorder *recorder,
                           uint32_t pid, uint32_t tid, uint64_t deadline, bool may_wait,
                           struct op_resolved_sample *resolved);
