/* Counts the CPU time of a run's processes and their children, as an inherited clock would. */
#define IN_FIRST_NAMESPACE true
#include "sources/bpf/targets.bpf.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct op_bpf_targets));
} marks SEC(".maps");

/* The daemon gives it an entry for each CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct op_bpf_target_clock));
} clocks SEC(".maps");

static __always_inline struct op_bpf_targets *shared_targets(void)
{
	const __u32 only = 0;

	return bpf_map_lookup_elem(&marks, &only);
}

/* The daemon also runs it on a CPU, to count the task that is running there up to now. */
SEC("raw_tp")
int op_on_switch(void *context)
{
	const __u32 cpu = bpf_get_smp_processor_id();
	const struct op_bpf_targets *targets = shared_targets();
	struct op_bpf_target_clock *clock = bpf_map_lookup_elem(&clocks, &cpu);
	const __u64 now = bpf_ktime_get_ns();

	if (!targets || !clock)
		return 0;
	if (clock->counted_to && op_bpf_targets_have(targets, bpf_get_current_pid_tgid() >> 32))
		clock->ns += now - clock->counted_to;
	clock->counted_to = now;
	return 0;
}

SEC("raw_tp")
int op_on_new_task(struct bpf_raw_tracepoint_args *context)
{
	struct op_bpf_targets *targets = shared_targets();

	if (targets)
		pass_on_mark(targets, context);
	return 0;
}
