/* Makes a walker a BPF program. Its source includes this first, and defines walk_frames. */
#pragma once

#include "sources/bpf/common.bpf.h"

#include "runtimes/walk.h"

#define OP_WALKER_PROCESS struct op_walk_target
#include "sources/bpf/walker.bpf.h"

_Static_assert(OP_WALK_OUT_BYTES <= OP_BPF_WALK_BYTES + OP_BPF_WALK_SLACK &&
                       sizeof(struct op_walk_state) <= OP_BPF_WALK_SCRATCH,
               "a walk must fit in its buffer");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct op_walk_cache));
} caches SEC(".maps");

static __always_inline uint32_t walk_frames(struct op_walk *walk);

static __u32 op_walk(const struct op_walk_target *process, const struct op_bpf_thread *thread,
                     struct op_bpf_walk *out)
{
	const __u32 only = 0;
	struct op_walk walk = {
		.target = process,
		.state = (struct op_walk_state *)out->scratch,
		.cache = bpf_map_lookup_elem(&caches, &only),
		.out = out->bytes,
		.thread_pointer = thread->tp,
		.pc = thread->pc,
		.time = bpf_ktime_get_ns(),
		.tid = (__u32)bpf_get_current_pid_tgid(),
	};

	return walk.cache ? walk_frames(&walk) : 0;
}
