/* Groups: counters that the kernel schedules together. */
#include "pmu/model.h"
#include "pmu/perf_open.h"

static int check_event(const struct op_evsel *evsel, struct op_error *err)
{
	if (evsel->class == OP_EVENT_OFF_CPU || evsel->is_wall || evsel->class == OP_EVENT_IBS ||
	    evsel->attrs[0].has_leader)
		return op_fail(err, EINVAL, "%.100s cannot be in a group; write none to leader",
		               evsel->name);
	return 0;
}

static int check_member(const struct op_evsel *member, const struct op_evsel *leader,
                        struct op_error *err)
{
	int result;

	if (!leader)
		return op_fail(err, EINVAL,
		               "its leader, counter %u, is not enabled; enable that, or write none "
		               "to leader",
		               op_leader_number(member->leader));
	if (leader->leader)
		return op_fail(
			err, EINVAL,
			"its leader, counter %u, is itself in the group of counter %u; write "
			"that to leader",
			leader->counter, op_leader_number(leader->leader));
	if ((result = check_event(member, err)) < 0 || (result = check_event(leader, err)) < 0)
		return result;
	if (member->whole_cpus_only != leader->whole_cpus_only ||
	    strcmp(member->missing_cores, leader->missing_cores) != 0)
		return op_fail(
			err, EINVAL,
			"%.100s does not count on the same CPUs as its leader, %.100s; write "
			"none to leader",
			member->name, leader->name);
	return 0;
}

int op_evsels_link_groups(struct op_evsel *evsels, size_t count, struct op_error *err)
{
	for (const struct op_evsel *member = evsels; member < evsels + count; member++) {
		struct op_evsel *leader = NULL;

		if (!member->leader)
			continue;
		for (size_t i = 0; i < count; i++)
			if (evsels[i].counter == op_leader_number(member->leader))
				leader = &evsels[i];
		const int result = check_member(member, leader, err);

		if (result < 0 || !leader) {
			op_error_prefix(err, "counter %u", member->counter);
			return result;
		}
		leader->members |= 1U << member->counter;
		if (op_evsel_samples(leader) && !op_evsel_samples(member))
			leader->reads |= 1U << leader->counter | 1U << member->counter;
	}
	return 0;
}

int op_pmu_explain_member(const struct op_pmu *pmu, const struct op_evsel *member, int code,
                          struct op_error *err)
{
	const int alone = op_evsel_try(member, &member->attrs[0]);

	if (alone < 0 || code != EINVAL)
		return op_pmu_explain(pmu, member, alone < 0 ? -alone : code, err);
	return op_fail(
		err, ENOSPC,
		"%.100s does not fit in the group of counter %u, whose events must all be on "
		"one PMU at once; make the group smaller, or write none to leader",
		member->name, op_leader_number(member->leader));
}

static int open_on_self(const struct op_evsel *evsel, int leader)
{
	struct perf_event_attr attr = evsel->attrs[0].attr;
	const struct op_evsel_attr *pmu_attr = &evsel->attrs[0];

	/* Arm's driver leaves a disabled member out when it judges whether a group fits. */
	attr.disabled = leader < 0;
	if (evsel->class == OP_EVENT_UPROBE)
		attr.uprobe_path = (uintptr_t)evsel->path;
	if (!evsel->whole_cpus_only)
		return op_perf_open(&attr, 0, -1, leader, 0);
	return op_perf_open(&attr, -1,
	                    pmu_attr->has_cpus ? (int)op_cpuset_end(&pmu_attr->cpus) - 1 : 0,
	                    leader, 0);
}

/* Opens the leader and then its members. Returns how the last one fared, or 0 if another failed. */
static int try_group(const struct op_evsel *evsels, size_t count)
{
	int fds[OP_NUMBERED_COUNTERS];
	size_t opened = 0;
	int result = 0;

	while (opened < count &&
	       (result = open_on_self(&evsels[opened], opened ? fds[0] : -1)) >= 0)
		fds[opened++] = result;
	for (size_t i = opened; i--;)
		close(fds[i]);
	return opened + 1 == count ? result : 0;
}

int op_pmu_probe_member(const struct op_pmu *pmu, const struct op_config *config,
                        const struct op_evsel *member, struct op_error *err)
{
	if (!member->leader)
		return 0;
	const uint32_t leader = op_leader_number(member->leader);
	AUTO_FREE struct op_evsel *evsels = calloc(OP_NUMBERED_COUNTERS, sizeof(*evsels));
	size_t count = 1;

	if (!evsels)
		return op_fail_memory(err);
	if (!config->counters[leader].enabled)
		return check_member(member, NULL, err);
	int result = op_pmu_evsel(pmu, config, leader, evsels, err);

	if (result < 0) {
		op_error_prefix(err, "its leader, counter %u", leader);
		return result;
	}
	if ((result = check_member(member, evsels, err)) < 0 || op_pmu_is_named(pmu))
		return result;
	for (uint32_t i = 0; i < member->counter; i++)
		if (i != leader && config->counters[i].enabled &&
		    config->counters[i].leader == member->leader &&
		    op_pmu_evsel(pmu, config, i, &evsels[count], NULL) == 0)
			count++;
	evsels[count++] = *member;
	/* As in op_pmu_probe, a run may hold every breakpoint register. */
	result = try_group(evsels, count);
	return result < 0 && result != -ENOSPC ? op_pmu_explain_member(pmu, member, -result, err)
	                                       : 0;
}
