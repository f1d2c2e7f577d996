/* One run's BPF programs: the one that sits on its events, and the walkers that it calls. */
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
};

int op_bpf_sampler_new(struct op_bpf_sampler **sampler, const struct op_bpf_plan *plan,
                       struct op_error *err);
void op_bpf_sampler_free(struct op_bpf_sampler *sampler);

/* For PERF_EVENT_IOC_SET_BPF. On a clock, the program does the work of exclude_idle. */
int op_bpf_sampler_program(const struct op_bpf_sampler *sampler);
/* Takes a BPF_OUTPUT event that writes to a CPU's ring, in place of any before it. */
int op_bpf_sampler_set_output(struct op_bpf_sampler *sampler, uint32_t cpu, int event);
void op_bpf_sampler_set_guess(struct op_bpf_sampler *sampler, uint32_t bytes);

/* Nothing is captured for a bystander, nor for a pid that is equal modulo OP_BPF_BYSTANDER_BITS. */
void op_bpf_sampler_set_bystander(struct op_bpf_sampler *sampler, uint32_t pid, bool bystander);
void op_bpf_sampler_forget_bystanders(struct op_bpf_sampler *sampler);

/* Returns how many of the programs' records have not fitted. LOST records count them too. */
uint64_t op_bpf_sampler_refused(const struct op_bpf_sampler *sampler, uint32_t cpu);
/* Returns the samples that the kernel has dropped because of the program, and that are untold. */
uint64_t op_bpf_sampler_missed(struct op_bpf_sampler *sampler, uint32_t cpu);
void op_bpf_sampler_told_missed(struct op_bpf_sampler *sampler, uint32_t cpu, uint64_t count);
bool op_bpf_sampler_misses_many(const struct op_bpf_sampler *sampler, uint32_t cpu);

/* See base/walkers.h. */
int op_bpf_sampler_set_walker(struct op_bpf_sampler *sampler, uint32_t pid,
                              const struct op_bpf_walker *walker, const void *process,
                              struct op_error *err);
void op_bpf_sampler_clear_walker(struct op_bpf_sampler *sampler, uint32_t pid);
bool op_bpf_sampler_has_walkers(const struct op_bpf_sampler *sampler);
/* Follows forks, execs and exits, in any order. */
void op_bpf_sampler_follow(struct op_bpf_sampler *sampler, const struct op_sideband *sideband);
