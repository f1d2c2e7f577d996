/*
 * Reads interpreters' frames without BPF. A thread pinned to each CPU is signalled at each sample
 * there, and so preempts the thread that was sampled. Its read counts only if context switches show
 * that this happened at once, and that the thread did not run again meanwhile. For the run's
 * thread.
 */
#pragma once

#include "base/cpuset.h"
#include "base/sample.h"
#include "base/walkers.h"

struct op_readers;

/* `sampled` is among `online`. Messages here read well after "but". */
int op_readers_new(struct op_readers **readers, const struct op_host_walker *walker,
                   const struct op_cpuset *online, const struct op_cpuset *sampled,
                   struct op_error *err);
/* Takes NULL. Does not wait long for a reader that waits for a page. */
void op_readers_free(struct op_readers *readers);

/* Returns the thread that is to get SIGIO at each sample on a CPU, or 0 if it has none. */
pid_t op_readers_tid(const struct op_readers *readers, uint32_t cpu);

/* As the operations of op_walkers. With no description, it only gets ready to read the process. */
int op_readers_set(struct op_readers *readers, uint32_t pid, const void *description,
                   struct op_error *err);
void op_readers_clear(struct op_readers *readers, uint32_t pid);
/* Takes each side-band record as it is read, for forks, execs and exits. */
void op_readers_follow(struct op_readers *readers, const struct op_sideband *sideband);
/* Whether any process is to be read. */
bool op_readers_have_work(const struct op_readers *readers);

/*
 * Returns what was read for a sample, valid until the next call; or no data. One CPU's samples
 * must come in time order.
 */
struct op_section op_readers_find(struct op_readers *readers, const struct op_sample *sample);
