/*
 * Chooses the BPF program that reads a process's interpreter frames at each sample. What it writes
 * arrives as the sample's OP_SECTION_INTERPRETED. Used by the run's thread only.
 */
#pragma once

#include "base/error.h"

/* In place of a pid: the walker is tried on every process that has no entry of its own. */
#define OP_ANY_PROCESS 0

struct op_bpf_walker;

/* A forked child inherits its parent's entry. An exec or an exit drops it. */
struct op_walkers {
	/* Loads the walker if need be. `process` is its OP_WALKER_PROCESS, and is copied. */
	int (*set)(struct op_walkers *walkers, uint32_t pid, const struct op_bpf_walker *walker,
	           const void *process, struct op_error *err);
	void (*clear)(struct op_walkers *walkers, uint32_t pid);
	uint32_t counters; /* as bits: those whose samples a walker can run at */
};
