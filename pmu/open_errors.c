/* Asks the kernel whether it takes an event, and says why when it does not. */
#include <fcntl.h>
#include <inttypes.h>

#include "base/file.h"
#include "pmu/model.h"
#include "pmu/perf_open.h"

static bool is_models_own(const struct op_evsel *evsel)
{
	return evsel->class == OP_EVENT_HARDWARE || evsel->class == OP_EVENT_IBS;
}

static bool lacks_counters(const struct op_pmu *pmu, const struct op_evsel *evsel)
{
	return evsel->class == OP_EVENT_HARDWARE && !(pmu->features & OP_PMU_HARDWARE);
}

static int explain_permission(const struct op_pmu *pmu, const struct op_evsel *evsel, int code,
                              struct op_error *err)
{
	const struct perf_event_attr *attr = &evsel->attrs[0].attr;
	int64_t level = 2;

	if (evsel->class == OP_EVENT_UPROBE && geteuid() != 0)
		return op_fail(err, code, "uprobes need CAP_SYS_ADMIN; run as root");
	op_read_number(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", &level);
	if (code == EPERM)
		return op_fail(
			err, code,
			"%.100s is not permitted: it needs CAP_PERFMON, or a seccomp filter or "
			"lockdown forbids perf_event_open; run as root, outside any container",
			evsel->name);
	if (level > 2 && !pmu->kernel_permitted)
		return op_fail(
			err, code,
			"kernel.perf_event_paranoid is %" PRId64
			", which forbids profiling; set that sysctl to 2 or less, or run as root",
			level);
	if (!attr->exclude_kernel && !pmu->kernel_permitted)
		return op_fail(
			err, code,
			"kernel mode is not permitted, as kernel.perf_event_paranoid is %" PRId64
			"; %sset that sysctl to 1, or run as root",
			level, evsel->kernel ? "write 0 to kernel, " : "");
	return op_fail(err, code,
	               "not permitted: with kernel.perf_event_paranoid at %" PRId64
	               ", only your own processes may be profiled; write them to pids, set that "
	               "sysctl to 0, or run as root",
	               level);
}

/* The likely cause of EINVAL or EOPNOTSUPP. */
static const char *likely_cause(const struct op_evsel *evsel)
{
	if (evsel->class == OP_EVENT_BREAKPOINT)
		return "the address must be a multiple of the length, a kernel address needs "
		       "kernel mode, and x86 cannot watch reads alone (write rw)";
	if (evsel->class == OP_EVENT_UPROBE)
		return "its first instruction, or its filesystem, cannot be probed";
	if (evsel->class == OP_EVENT_OTHER_PMU && op_evsel_samples(evsel))
		return "most PMUs outside the core cannot sample; write 0 to count";
	if (evsel->class == OP_EVENT_OTHER_PMU && !(evsel->kernel && evsel->user))
		return "most PMUs outside the core cannot tell modes apart; write 1 to kernel and "
		       "user";
	if (evsel->attrs[0].attr.branch_sample_type)
		return "this CPU or its hypervisor may keep no branch stack, or not of that kind; "
		       "write any or none to branches. Zen 3 needs ex_ret_brn_tkn with a period";
	if (evsel->attrs[0].attr.precise_ip)
		return "it may not be that precise on this CPU; lower precise, or write max";
	if (evsel->class == OP_EVENT_HARDWARE && op_evsel_samples(evsel))
		return "this CPU may lack it, or be unable to sample it; try 0 in count, or "
		       "cpu-clock";
	return "this CPU or kernel may lack it; the file events lists those that work here";
}

int op_pmu_explain(const struct op_pmu *pmu, const struct op_evsel *evsel, int code,
                   struct op_error *err)
{
	const char *name = evsel->name;

	if (lacks_counters(pmu, evsel))
		return op_fail(
			err, EOPNOTSUPP,
			"%.100s needs a hardware PMU, and this machine has none, as is usual in "
			"virtual machines; use cpu-clock",
			name);
	switch (code) {
	case EACCES:
	case EPERM:
		return explain_permission(pmu, evsel, code, err);
	case ENOSYS:
		return op_fail(
			err, EOPNOTSUPP,
			"perf_event_open is missing; it needs a kernel with CONFIG_PERF_EVENTS, "
			"and no sandbox that hides it");
	case ENOENT:
		return op_fail(
			err, EOPNOTSUPP,
			"this machine cannot count %.100s; use cpu-clock, or another from the "
			"file events",
			name);
	case EINVAL:
	case EOPNOTSUPP:
		return op_fail(err, code, "the kernel refuses %.100s: %s", name,
		               likely_cause(evsel));
	case ENOSPC:
		if (evsel->class != OP_EVENT_BREAKPOINT)
			break;
		return op_fail(err, code,
		               "no breakpoint register is left for %.100s (x86 has 4, shared with "
		               "debuggers); enable fewer breakpoints",
		               name);
	case EBUSY:
		return op_fail(err, code,
		               "another profiler has the PMU of %.100s to itself; stop it", name);
	case EOVERFLOW:
		return op_fail(err, code,
		               "backtrace_depth is above kernel.perf_event_max_stack; lower it, or "
		               "raise that sysctl");
	case ESRCH:
		return op_fail(err, code, "the process has ended; write a live one to pids");
	default:
		break;
	}
	return op_fail_system(err, code, "cannot open %.100s", name);
}

int op_pmu_probe(const struct op_pmu *pmu, const struct op_evsel *evsel, struct op_error *err)
{
	const struct perf_event_attr *attr = &evsel->attrs[0].attr;

	/* For a named model, op_pmu_evsel has already checked everything else. */
	if (op_pmu_is_named(pmu) && attr->type == PERF_TYPE_HARDWARE &&
	    !(pmu->generic_events >> attr->config & 1))
		return op_fail(err, EOPNOTSUPP,
		               "%s has no %.100s; the file events lists what it has", pmu->name,
		               evsel->name);
	if (op_pmu_is_named(pmu) && is_models_own(evsel))
		return 0;
	if (lacks_counters(pmu, evsel))
		return op_pmu_explain(pmu, evsel, ENOENT, err);
	for (uint32_t i = 0; i < evsel->attr_count; i++) {
		const int result = op_evsel_try(evsel, &evsel->attrs[i]);

		/*
		 * ENOSPC is tolerated: a run of this very event may hold every breakpoint register.
		 */
		if (result < 0 && result != -ENOSPC)
			return op_pmu_explain(pmu, evsel, -result, err);
	}
	return op_pmu_probe_filter(pmu, evsel, err);
}

int op_pmu_check_run(const struct op_pmu *pmu, const struct op_evsel *evsels, size_t count,
                     struct op_error *err)
{
	for (const struct op_evsel *evsel = evsels; evsel < evsels + count; evsel++) {
		if (op_pmu_is_named(pmu) && is_models_own(evsel))
			return op_fail(err, EOPNOTSUPP,
			               "%.100s is encoded for pmu=%s, and cannot be started; mount "
			               "without pmu=, or use cpu-clock",
			               evsel->name, pmu->name);
		if (lacks_counters(pmu, evsel))
			return op_pmu_explain(pmu, evsel, ENOENT, err);
	}
	return 0;
}
