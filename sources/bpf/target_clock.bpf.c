/* Counts the CPU time of a run's processes and their children, as an inherited clock would. */
#define IN_FIRST_NAMESPACE true
#include "sources/bpf/targets.bpf.h"

OP_BPF_ARRAY(marks, struct op_bpf_targets, BPF_F_MMAPABLE);

/* The daemon gives it an entry for each CPU. */
OP_BPF_ARRAY(clocks, struct op_bpf_target_clock, BPF_F_MMAPABLE);

/* The daemon also runs it on a CPU, to count the task that is running there up to now. */
SEC("raw_tp")
int op_on_switch(void *context)
{
	const struct op_bpf_targets *targets = op_bpf_only_entry(&marks);
	struct op_bpf_target_clock *clock = op_bpf_of_this_cpu(&clocks);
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
	struct op_bpf_targets *targets = op_bpf_only_entry(&marks);

	if (targets)
		pass_on_mark(targets, context);
	return 0;
}
