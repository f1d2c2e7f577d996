/*
 * Asks the kernel what it calls one address, through a BPF program that is attached to nothing and
 * only formats a number as a symbol. This costs microseconds, where reading /proc/kallsyms costs
 * tens of milliseconds. It needs Linux 5.13, CAP_BPF and CAP_PERFMON. Does not lock.
 */
#pragma once

#include "base/util.h"

enum {
	OP_KERNEL_NAME_MAX = 1024
};

struct op_bpf_lookup {
	int program;
	char *answer; /* the memory of the map that it writes to */
};

struct op_kernel_function {
	uint64_t start;
	uint64_t end;
	char name[OP_KERNEL_NAME_MAX]; /* empty if there is none */
};

/* These two return 0 or -errno. */
int op_bpf_lookup_open(struct op_bpf_lookup *query);
int op_bpf_lookup_address(const struct op_bpf_lookup *query, uint64_t address,
                          struct op_kernel_function *function);
void op_bpf_lookup_close(struct op_bpf_lookup *query);
