/* The bpf system call, for the few programs that are short enough to write as instructions. */
#pragma once

#include <linux/bpf.h>
#include <sys/syscall.h>

#include "base/error.h"

/* Older headers lack these. */
enum {
	OP_BPF_PROG_TYPE_SYSCALL = 31, /* which must be sleepable */
	OP_BPF_F_SLEEPABLE = 1 << 4,
};

/* Returns the command's result or -errno. */
static inline int op_bpf(enum bpf_cmd command, union bpf_attr *attr)
{
	const long result = syscall(SYS_bpf, command, attr, sizeof(*attr));

	return result < 0 ? op_negative(errno) : (int)result;
}

/* The kernel wants every byte that a command does not use to be 0. */
static inline union bpf_attr *op_bpf_cleared(union bpf_attr *attr)
{
	return memset(attr, 0, sizeof(*attr));
}

/* Puts a program on a raw tracepoint. Returns the link or -errno. */
static inline int op_bpf_attach(int program, const char *tracepoint)
{
	union bpf_attr attr;

	op_bpf_cleared(&attr)->raw_tracepoint.name = (uintptr_t)tracepoint;
	attr.raw_tracepoint.prog_fd = (uint32_t)program;
	return op_bpf(BPF_RAW_TRACEPOINT_OPEN, &attr);
}

/* Makes an array of one element. Returns its descriptor or -errno. */
static inline int op_bpf_new_cell(enum bpf_map_type type, uint32_t size, uint32_t flags)
{
	union bpf_attr attr;

	op_bpf_cleared(&attr)->map_type = type;
	attr.key_size = sizeof(uint32_t);
	attr.value_size = size;
	attr.max_entries = 1;
	attr.map_flags = flags;
	return op_bpf(BPF_MAP_CREATE, &attr);
}

static inline int op_bpf_access_cell(enum bpf_cmd command, int cell, void *value)
{
	const uint32_t key = 0;
	union bpf_attr attr;

	op_bpf_cleared(&attr)->map_fd = (uint32_t)cell;
	attr.key = (uintptr_t)&key;
	attr.value = (uintptr_t)value;
	return op_bpf(command, &attr);
}

/* Returns the program's descriptor or -errno. */
static inline int op_bpf_load(enum bpf_prog_type type, const struct bpf_insn *code, size_t count)
{
	union bpf_attr attr;

	op_bpf_cleared(&attr)->prog_type = type;
	attr.prog_flags = (int)type == OP_BPF_PROG_TYPE_SYSCALL ? OP_BPF_F_SLEEPABLE : 0;
	attr.insns = (uintptr_t)code;
	attr.insn_cnt = (uint32_t)count;
	/* The kernel's term for MIT code that may call any helper. */
	attr.license = (uintptr_t) "Dual MIT/GPL";
	memcpy(attr.prog_name, "oprofilefs", sizeof("oprofilefs"));
	return op_bpf(BPF_PROG_LOAD, &attr);
}
