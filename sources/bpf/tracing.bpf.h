/* For the programs that have no event of their own at hand, and go on after the walkers. */
#pragma once

#include "sources/bpf/common.bpf.h"
#include "sources/bpf/event.bpf.h"

struct bpf_event_entry {
	struct perf_event *event;
} RELOCATED;

struct bpf_array {
	void *ptrs[1];
} RELOCATED;

/* A tail call replaces only the function that makes it, so the walkers return to our caller. */
static __attribute__((noinline)) int call_walkers(void *context)
{
	int result = op_bpf_call_next(context);

	barrier_var(result);
	return result;
}

/* Returns the event through which records reach this CPU's ring. */
static __always_inline struct perf_event *output_event(void)
{
	const void *map = &output;
	struct bpf_event_entry *entry;
	__u64 array;

	/* The verifier allows no sum with a map's address, but with a copy that was read. */
	bpf_probe_read_kernel(&array, sizeof(array), &map);
	array += bpf_core_field_offset(struct bpf_array, ptrs);
	bpf_probe_read_kernel(&entry, sizeof(entry), (void **)array + bpf_get_smp_processor_id());
	return BPF_CORE_READ(entry, event);
}
