/* One run's BPF programs: one at each hook that its events need, and the walkers that they call. */
#pragma once

#include <linux/perf_event.h>

#include "base/sample.h"
#include "sources/bpf/object.h"

struct op_bpf_sampler;

struct op_bpf_plan {
	uint32_t cpu_end;
	uint32_t depth;         /* callers that are wanted; 0 copies no stack */
	uint32_t guessed_bytes; /* to copy where the top of a stack is not known */
	bool has_bystanders;    /* op_bpf_sampler_set_bystander may be used */
	bool draws_waits;       /* see waits.bpf.h */
	/* Each event at OP_BPF_AT_OVERFLOW does, so drops need not be counted. */
	bool samples_each_hit;
	uint32_t timer_tag; /* these two as in op_bpf_config */
	uint64_t ibs_types;
};

/* Loads nothing yet. Returns NULL when out of memory. */
struct op_bpf_sampler *op_bpf_sampler_new(const struct op_bpf_plan *plan);
void op_bpf_sampler_free(struct op_bpf_sampler *sampler);

/* Loads a hook's program, unless that is done. It calls only the walkers that are loaded later. */
int op_bpf_sampler_load(struct op_bpf_sampler *sampler, enum op_bpf_hook hook,
                        struct op_error *err);
/* For PERF_EVENT_IOC_SET_BPF; -1 if it is not loaded. */
int op_bpf_sampler_program(const struct op_bpf_sampler *sampler, enum op_bpf_hook hook);
const struct op_bpf_object *op_bpf_sampler_object(const struct op_bpf_sampler *sampler,
                                                  enum op_bpf_hook hook);
/*
 * Puts a hook's program on the kernel's tracepoint of this name, which must last, unless it is
 * there. It runs after those who came before. Returns 0 or -errno.
 */
int op_bpf_sampler_attach(struct op_bpf_sampler *sampler, enum op_bpf_hook hook, const char *name);
void op_bpf_sampler_detach(struct op_bpf_sampler *sampler);
/* Follows the first attachment of OP_BPF_AT_TRACEPOINT. Earlier samples get none of its records. */
void op_bpf_sampler_set_ring_head(struct op_bpf_sampler *sampler, uint32_t cpu, uint64_t head);
/* Takes a BPF_OUTPUT event that writes to a CPU's ring, in place of any before it. */
int op_bpf_sampler_set_output(struct op_bpf_sampler *sampler, uint32_t cpu, int event);
void op_bpf_sampler_set_guess(struct op_bpf_sampler *sampler, uint32_t bytes);

/* Nothing is captured for a bystander, nor for a pid that is equal modulo OP_BPF_BYSTANDER_BITS. */
void op_bpf_sampler_set_bystander(struct op_bpf_sampler *sampler, uint32_t pid, bool bystander);
void op_bpf_sampler_forget_bystanders(struct op_bpf_sampler *sampler);

/* Returns how many of the programs' records have not fitted. LOST records count them too. */
uint64_t op_bpf_sampler_refused(const struct op_bpf_sampler *sampler, uint32_t cpu);
/* Returns how many samples the kernel has dropped because their event has a program. */
uint64_t op_bpf_sampler_dropped(const struct op_bpf_sampler *sampler, uint32_t cpu);
bool op_bpf_sampler_drops_many(const struct op_bpf_sampler *sampler, uint32_t cpu);

/* See base/walkers.h. */
int op_bpf_sampler_set_walker(struct op_bpf_sampler *sampler, uint32_t pid,
                              const struct op_bpf_walker *walker, const void *process,
                              struct op_error *err);
void op_bpf_sampler_clear_walker(struct op_bpf_sampler *sampler, uint32_t pid);
bool op_bpf_sampler_has_walkers(const struct op_bpf_sampler *sampler);
/* Follows forks, execs and exits, in any order. */
void op_bpf_sampler_follow(struct op_bpf_sampler *sampler, const struct op_sideband *sideband);
