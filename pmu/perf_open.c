#include "pmu/perf_open.h"

#include <sys/syscall.h>

#include "base/error.h"

int op_perf_open(const struct perf_event_attr *attr, int pid, int cpu, int group,
                 unsigned long flags)
{
	/* The kernel writes its own size back when it refuses ours. */
	struct perf_event_attr copy = *attr;

	copy.size = sizeof(copy);
	const long fd =
		syscall(SYS_perf_event_open, &copy, pid, cpu, group, flags | PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? op_negative(errno) : (int)fd;
}

bool op_kernel_mode_is_permitted(void)
{
	/* The kernel checks the permission first and the rate next, so no event is created. */
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.freq = 1,
		.sample_freq = UINT64_MAX,
		.disabled = 1,
	};
	AUTO_CLOSE int fd = op_perf_open(&attr, 0, -1, -1, 0);

	return fd != -EACCES && fd != -EPERM;
}

int op_evsel_try(const struct op_evsel *evsel, const struct op_evsel_attr *pmu_attr)
{
	struct perf_event_attr attr = pmu_attr->attr;
	struct perf_event_attr leader_attr = pmu_attr->leader;
	const pid_t pid = evsel->whole_cpus_only ? -1 : 0;
	int cpu = evsel->whole_cpus_only ? 0 : -1;
	AUTO_CLOSE int leader = -1;

	if (pmu_attr->has_cpus)
		cpu = (int)op_cpuset_end(&pmu_attr->cpus) - 1;
	attr.disabled = leader_attr.disabled = 1;
	if (evsel->class == OP_EVENT_UPROBE)
		attr.uprobe_path = (uintptr_t)evsel->path;
	if (pmu_attr->has_leader && (leader = op_perf_open(&leader_attr, pid, cpu, -1, 0)) < 0)
		return leader;
	AUTO_CLOSE int fd = op_perf_open(&attr, pid, cpu, leader, 0);

	return MIN(fd, 0);
}
