/* Follows a run's processes and counts their CPU time by BPF, so that they need no events. */
#pragma once

#include "base/cpuset.h"
#include "sources/bpf/targets_abi.h"

struct op_target_clock;

/* `cpus` is borrowed, and NULL for all. Returns NULL without BPF, or in a pid namespace. */
struct op_target_clock *op_target_clock_new(const struct op_cpuset *cpus, uint32_t cpu_end);
/* Takes NULL. */
void op_target_clock_free(struct op_target_clock *clock);

/* Has no bit set at first. It is valid until the clock is freed. */
struct op_bpf_targets *op_target_clock_targets(const struct op_target_clock *clock);
/* Gives the time since the last call. Returns false if some CPU's latest part is missing. */
bool op_target_clock_take(struct op_target_clock *clock, uint64_t *ns);
/* Takes the programs off their tracepoints. */
void op_target_clock_stop(struct op_target_clock *clock);
