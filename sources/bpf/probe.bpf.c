/* Calls walkers at a uprobe or at a tracepoint. Neither's count depends on it. */
#include "sources/bpf/tracing.bpf.h"

/* A walker has one buffer for each CPU, which a thread that was preempted in it still needs. */
static __always_inline void at_uprobe(void *context, struct op_bpf_cpu *cpu)
{
	__sync_fetch_and_add(&cpu->walkers, 1);
	if (*(volatile __u64 *)&cpu->walkers == 1)
		call_walkers(context);
	__sync_fetch_and_add(&cpu->walkers, -1);
}

static __always_inline __u64 head_of(__u64 ring)
{
	__u64 head;

	bpf_core_read(&head, sizeof(head), &((struct perf_buffer *)ring)->head);
	return head;
}

/*
 * This runs after perf has had the hit, for every task. If the ring has not grown since the last
 * one, then the targets, the filter or the period have left this hit without a sample.
 */
static __always_inline void at_tracepoint(void *context, struct op_bpf_cpu *cpu)
{
	if (!cpu->ring) {
		struct perf_event *event = output_event();

		cpu->ring = (__u64)BPF_CORE_READ(event, rb);
	}
	const __u64 head = head_of(cpu->ring);

	if (head == cpu->ring_head)
		return;
	call_walkers(context);
	if (head_of(cpu->ring) != head)
		op_bpf_emit(
			context,
			&(struct op_bpf_record){ .sp = cpu->ring_head, .kind = OP_BPF_RECORD_HIT },
			0);
	cpu->ring_head = head_of(cpu->ring);
}

SEC("raw_tp")
int op_on_hit(void *context)
{
	struct op_bpf_cpu *cpu = op_bpf_of_this_cpu(&cpus);

	if (cpu && config.hook == OP_BPF_AT_UPROBE)
		at_uprobe(context, cpu);
	else if (cpu)
		at_tracepoint(context, cpu);
	return KEEP_SAMPLE;
}
