/* Tells of each task that is moved to a cgroup outside the run's. Its origin is no longer known. */
#include "sources/bpf/abi.h"
#include "sources/bpf/kernel.bpf.h"
#include "sources/bpf/task_events_abi.h"

enum {
	MAX_LEVELS = 64
};

struct kernfs_node {
	__u64 id;
} RELOCATED;

struct cgroup_root {
	int hierarchy_id;
} RELOCATED;

struct cgroup;

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
} RELOCATED;

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
	struct cgroup_root *root;
} RELOCATED;

const volatile struct op_bpf_config config SEC(".rodata.config");

struct op_bpf_events output SEC(".maps");

/* One that lies deeper than this can follow counts as inside. */
static __always_inline bool is_outside(struct cgroup *cgroup)
{
	for (int level = 0; level < MAX_LEVELS && cgroup; level++) {
		if (BPF_CORE_READ(cgroup, kn, id) == config.cgroup)
			return false;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	return !cgroup;
}

SEC("raw_tp")
int op_on_attach(struct bpf_raw_tracepoint_args *context)
{
	struct cgroup *destination = (void *)context->args[0];
	struct task_struct *task = (void *)context->args[2];
	const bool is_whole = context->args[3];
	struct op_bpf_departure departure = {
		op_bpf_tid_in(BPF_CORE_READ(task, group_leader), config.pid_namespace),
		is_whole ? 0 : op_bpf_tid_in(task, config.pid_namespace),
	};

	if (departure.pid && !BPF_CORE_READ(destination, root, hierarchy_id) &&
	    is_outside(destination))
		bpf_perf_event_output(context, &output, BPF_F_CURRENT_CPU, &departure,
		                      sizeof(departure));
	return 0;
}
