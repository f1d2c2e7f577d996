/*
 * Asks the kernel what it calls one address, through a BPF program that is attached to nothing and
 * only formats a number as a symbol. This costs microseconds, where reading /proc/kallsyms costs
 * tens of milliseconds. It needs Linux 5.13, CAP_BPF and CAP_PERFMON. Does not lock.
 */
#pragma once

#include "symbols/kernel/kallsyms.h"

enum {
	OP_KERNEL_NAME_MAX = 1024
};

struct op_bpf_lookup {
	int program;
	int finder;   /* a second one, from a name to its address; negative if there is none */
	char *answer; /* the memory of the map that they use */
};

struct op_kernel_function {
	uint64_t start;
	uint64_t end;
	char name[OP_KERNEL_NAME_MAX]; /* empty if there is none */
	char module[OP_MODULE_NAME_MAX];
};

/* These three return 0 or -errno. */
int op_bpf_lookup_open(struct op_bpf_lookup *query);
int op_bpf_lookup_address(const struct op_bpf_lookup *query, uint64_t address,
                          struct op_kernel_function *function);
/* Finds the first symbol with a name, or 0. It needs Linux 6.2, and addresses not to be hidden. */
int op_bpf_lookup_name(const struct op_bpf_lookup *query, const char *name, uint64_t *address);
void op_bpf_lookup_close(struct op_bpf_lookup *query);
