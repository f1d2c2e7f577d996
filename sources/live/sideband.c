/* Queues a side-band record, and tells those who cannot wait for its turn in the merge. */
#include "sources/live/internal.h"

bool op_live_enqueue_sideband(struct op_live *live, struct op_sink *sink,
                              const struct op_sideband *sideband)
{
	const bool is_gap = sideband->kind == OP_SIDEBAND_LOST && !sideband->pid;

	if (!op_merge_queue_add_sideband(sink->merge_queue, sideband))
		return false;
	if (sideband->kind == OP_SIDEBAND_FORK)
		op_live_note_target(live, sideband->pid);
	op_live_watch_forks(live, sideband);
	if (live->bpf && is_gap)
		op_bpf_sampler_forget_bystanders(live->bpf);
	else if (live->bpf)
		op_bpf_sampler_follow(live->bpf, sideband);
	if (live->readers && !is_gap)
		op_readers_follow(live->readers, sideband);
	if (sink->on_sideband && !op_sideband_is_scheduling(sideband))
		sink->on_sideband(sink, sideband);
	return true;
}
