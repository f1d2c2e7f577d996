/*
 * Runs as any timer expires. If that is one of the run's clocks, whose sample comes next, it copies
 * the user stack and calls walkers. The clock itself has no program, and so loses no sample.
 */
#include "sources/bpf/stack.bpf.h"

SEC("raw_tp")
int op_on_timer(const __u64 *arguments)
{
	const __u64 address = arguments[0] - bpf_core_field_offset(struct perf_event, hw.hrtimer);
	const __u64 attr = address + bpf_core_field_offset(struct perf_event, attr);
	__u64 tag;

	bpf_probe_read_kernel(&tag, sizeof(tag),
	                      (void *)attr + __builtin_offsetof(struct perf_event_attr, config2));
	if (tag != OP_BPF_TIMER_TAG(config.timer_tag))
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	struct buffer *buffer = op_bpf_of_this_cpu(&buffers);

	if (!buffer || !is_wanted(task))
		return 0;
	if (config.copies_stacks)
		copy_stack((void *)arguments, buffer, (struct perf_event *)address, task);
	return op_bpf_call_next((void *)arguments);
}
