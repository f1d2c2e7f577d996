#include "profiler/run/switch_leaf.h"

#include <linux/perf_event.h>

#include "symbols/kernel/bpf_lookup.h"

static uint64_t find_scheduler(const struct op_capture *capture)
{
	struct op_kernel_function function;
	struct op_bpf_lookup query;
	uint64_t found = 0;

	if (op_bpf_lookup_open(&query) < 0)
		return 0;
	for (uint32_t i = 1;
	     !found && i < capture->chain_count && capture->chain[i] < PERF_CONTEXT_MAX; i++)
		if (op_bpf_lookup_address(&query, capture->chain[i], &function) == 0 &&
		    op_starts_with(function.name, "__schedule"))
			found = capture->chain[i];
	op_bpf_lookup_close(&query);
	return found;
}

struct op_sample op_switch_leaf_apply(struct op_switch_leaf *leaf, const struct op_sample *sample,
                                      bool keeps_chain)
{
	struct op_sample shown = *sample;

	if (!(sample->flags & OP_SAMPLE_TRACED))
		return shown;
	if (!leaf->was_sought && sample->capture.chain_count) {
		leaf->was_sought = true;
		leaf->pc = find_scheduler(&sample->capture);
	}
	/* The event context-switches has the caller of __schedule for its pc too. */
	for (uint32_t i = 1; i + 1 < sample->capture.chain_count; i++)
		if (sample->capture.chain[i] == leaf->pc) {
			if (sample->capture.chain[i + 1] < PERF_CONTEXT_MAX)
				shown.pc = sample->capture.chain[i + 1];
			break;
		}
	if (!keeps_chain)
		shown.capture.chain_count = 0;
	return shown;
}
