/*
 * Chooses the BPF program that reads a process's interpreter frames at each sample. What it writes
 * arrives as the sample's OP_SECTION_INTERPRETED. Used by the run's thread only.
 */
#pragma once

#include "base/error.h"
#include "base/section.h"

/* In place of a pid: the walker is tried on every process that has no entry of its own. */
#define OP_ANY_PROCESS 0

struct op_bpf_walker;

/* Walks from outside the kernel, while the thread is not running. Each reader has its own state. */
struct op_host_walker {
	size_t process_bytes;
	void *(*new_state)(void);        /* returns NULL when out of memory */
	void (*prepare)(void *state);    /* on the reader's thread, once that is pinned */
	void (*free_state)(void *state); /* takes NULL */
	/*
	 * The result is valid until the next walk with that state, and has no data if it failed.
	 * `ended` gets a time after which nothing was read.
	 */
	struct op_section (*walk)(void *state, const void *process, uint32_t pid, uint32_t tid,
	                          uint64_t *ended);
};

/* A forked child inherits its parent's entry. An exec or an exit drops it. */
struct op_walkers {
	/* Loads the walker if need be. `process` is its OP_WALKER_PROCESS, and is copied. */
	int (*set)(struct op_walkers *walkers, uint32_t pid, const struct op_bpf_walker *walker,
	           const void *process, struct op_error *err);
	void (*clear)(struct op_walkers *walkers, uint32_t pid);
	uint32_t counters; /* as bits: those whose samples a walker can run at */
	/* Says why a counter is not among them. */
	const char *(*why_not)(const struct op_walkers *walkers, uint32_t counter);
	/* The same without BPF, by sources/readers/. Every call must have the same `walker`. */
	int (*set_reader)(struct op_walkers *walkers, uint32_t pid,
	                  const struct op_host_walker *walker, const void *process,
	                  struct op_error *err);
	uint32_t reader_counters;
};
