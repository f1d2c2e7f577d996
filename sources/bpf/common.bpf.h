/*
 * What every program beside a sample has. Each writes to the sample's ring and then calls the next;
 * the last returns KEEP_SAMPLE. Their records lie next to the sample: see enum op_bpf_hook.
 */
#pragma once

#include <asm-generic/errno-base.h>

#include "sources/bpf/abi.h"
#include "sources/bpf/kernel.bpf.h"

enum {
	DROP_SAMPLE,
	KEEP_SAMPLE,
};

const volatile struct op_bpf_config config SEC(".rodata.config");

struct op_bpf_events output SEC(".maps");

/* The daemon gives it an entry for each CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct op_bpf_cpu);
} cpus SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} next SEC(".maps");

/* The kernel counts a record that does not fit as a lost sample, so the daemon must be told. */
static __always_inline bool op_bpf_emit(void *context, struct op_bpf_record *record, __u64 size)
{
	record->magic = OP_BPF_MAGIC;
	record->size = size;
	record->hook = config.hook;

	const long result =
		bpf_perf_event_output(context, &output, BPF_F_CURRENT_CPU, &record->magic,
	                              sizeof(*record) - sizeof(record->raw_size) + size);

	if (result == -ENOSPC) {
		struct op_bpf_cpu *cpu = op_bpf_of_this_cpu(&cpus);

		if (cpu)
			cpu->refused++;
	}
	return result == 0;
}

static __always_inline int op_bpf_call_next(void *context)
{
	bpf_tail_call(context, &next, 0);
	return KEEP_SAMPLE;
}
