/*
 * Preloaded into the daemon, this stands in for Intel's PMU driver. It accepts or refuses hardware
 * events as that driver would on the machine that sysfs describes, and opens cpu-clock in their
 * place, so that each counts one event a nanosecond.
 *
 * The PMU has two general counters, and a fixed one that is the only place for ref-cycles. Events
 * of CPUs get counters before those of tasks, and each set rotates within itself. Reads tell the
 * resulting share of the time; samples are not thinned out to match.
 *
 *	FAKEPMU_NO_INTERRUPT  if set, events can count but not sample
 *	FAKEPMU_NEEDS_CHAIN   if set, precise events that could not be unwound are refused
 *	FAKEPMU_LOADS         the id of a tracepoint to open in place of mem-loads
 *	FAKEPMU_BRANCHES      if set, an event with a branch stack counts page faults, and its two
 *	                      branches are the registers ax, bx, cx and dx, si, di
 *	FAKEPMU_OLD_KERNEL    if set, inherited events cannot read into a sample, as before 6.12
 *	FAKEPMU_LOG           a file that gets "MEMBER>LEADER", by config, for each that joins a
 *group
 */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

enum {
	ATOM_TYPE = 10,
	GENERAL_COUNTERS = 2,
	MAX_FDS = 1024,
	MEM_LOADS = 0x01cd,
	MEM_LOADS_AUX = 0x8203,
	L1D_LOAD_MISSES = PERF_COUNT_HW_CACHE_L1D | PERF_COUNT_HW_CACHE_RESULT_MISS << 16,
};

static struct event {
	bool is_open;
	bool on_task;
	bool from_exec;
	uint32_t config;
	uint32_t members;
	bool reads_group;
} events[MAX_FDS];

static long (*real_syscall)(long number, ...);

__attribute__((constructor)) static void find_real_syscall(void)
{
	*(void **)&real_syscall = dlsym(RTLD_NEXT, "syscall");
}

/* Returns the number that a file of the PMU starts with, -1 if there is none, or -2 for no file. */
static long read_pmu_file(const char *pmu, const char *name)
{
	char text[PATH_MAX];

	snprintf(text, sizeof(text), "/sys/bus/event_source/devices/%s/%s", pmu, name);
	FILE *file = fopen(text, "re");

	if (!file)
		return -2;
	const bool has_line = fgets(text, sizeof(text), file);
	char *end = text;
	const long number = has_line ? strtol(text, &end, 10) : 0;

	fclose(file);
	return end == text ? -1 : number;
}

/* The driver lists a generic event exactly if it has a code for it. */
static bool has_generic_event(const char *pmu, uint32_t config)
{
	static const char *const files[PERF_COUNT_HW_MAX] = {
		[PERF_COUNT_HW_CPU_CYCLES] = "events/cpu-cycles",
		[PERF_COUNT_HW_INSTRUCTIONS] = "events/instructions",
		[PERF_COUNT_HW_BRANCH_INSTRUCTIONS] = "events/branch-instructions",
		[PERF_COUNT_HW_BRANCH_MISSES] = "events/branch-misses",
		[PERF_COUNT_HW_REF_CPU_CYCLES] = "events/ref-cycles",
	};

	return config < PERF_COUNT_HW_MAX && files[config] &&
	       read_pmu_file(pmu, files[config]) != -2;
}

/* Returns an errno or 0. Each type of core has at most one CPU, to which `cpu` is narrowed. */
static int check_event(const struct perf_event_attr *attr, int *cpu, int group)
{
	const bool is_generic = attr->type != PERF_TYPE_RAW && attr->type != ATOM_TYPE;
	const bool is_atom = (is_generic ? attr->config >> 32 : attr->type) == ATOM_TYPE;
	const bool is_hybrid = read_pmu_file("cpu_core", "type") >= 0;
	const char *pmu = !is_hybrid ? "cpu" : is_atom ? "cpu_atom" : "cpu_core";
	const long own_cpu = read_pmu_file(pmu, "cpus");
	const uint32_t config = (uint32_t)attr->config;

	if (is_hybrid && *cpu != -1 && *cpu != own_cpu)
		return ENOENT;
	if (attr->type == PERF_TYPE_HARDWARE && !has_generic_event(pmu, config))
		return ENOENT;
	if (attr->type == PERF_TYPE_HW_CACHE && is_atom && config == L1D_LOAD_MISSES)
		return ENOENT;
	if (attr->precise_ip > 2 && is_atom)
		return EINVAL;
	if (!is_generic && config == MEM_LOADS &&
	    (group < 0 || group >= MAX_FDS || events[group].config != MEM_LOADS_AUX))
		return ENODATA;
	if (attr->precise_ip && attr->sample_regs_user && getenv("FAKEPMU_NEEDS_CHAIN") &&
	    (!(attr->sample_type & PERF_SAMPLE_CALLCHAIN) || attr->exclude_callchain_user))
		return EINVAL;
	if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK && !getenv("FAKEPMU_BRANCHES"))
		return EOPNOTSUPP;
	if (group >= 0 && group < MAX_FDS && events[group].members + 1 == GENERAL_COUNTERS)
		return EINVAL;
	if (is_hybrid && own_cpu < 0)
		return ENOMEM;
	if (is_hybrid)
		*cpu = (int)own_cpu;
	return attr->sample_period && getenv("FAKEPMU_NO_INTERRUPT") ? EOPNOTSUPP : 0;
}

/* Six registers follow their ABI's number, 2, which has the layout of two branches. */
static void fake_branches(struct perf_event_attr *attr)
{
	attr->config = PERF_COUNT_SW_PAGE_FAULTS;
	attr->sample_type ^= PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_REGS_USER;
	attr->sample_regs_user = 0x3f;
	attr->branch_sample_type = 0;
}

static void note_member(struct event *leader, uint32_t config)
{
	const char *path = getenv("FAKEPMU_LOG");
	FILE *log = path ? fopen(path, "ae") : NULL;

	leader->members++;
	if (log) {
		fprintf(log, "%u>%u\n", config, leader->config);
		fclose(log);
	}
}

static long open_hardware(const struct perf_event_attr *attr, int pid, int cpu, int group,
                          unsigned long flags)
{
	const char *loads = getenv("FAKEPMU_LOADS");
	const int refusal = check_event(attr, &cpu, group);
	struct perf_event_attr software = *attr;

	if (refusal) {
		errno = refusal;
		return -1;
	}
	software.type = PERF_TYPE_SOFTWARE;
	software.config =
		attr->config == MEM_LOADS_AUX ? PERF_COUNT_SW_DUMMY : PERF_COUNT_SW_CPU_CLOCK;
	software.config1 = software.precise_ip = 0;
	if (attr->config == MEM_LOADS && loads) {
		software.type = PERF_TYPE_TRACEPOINT;
		software.config = strtoull(loads, NULL, 10);
	}
	if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
		fake_branches(&software);
	const long fd = real_syscall(SYS_perf_event_open, &software, pid, cpu, group, flags);

	if (fd >= 0 && fd < MAX_FDS)
		events[fd] = (struct event){ true,
			                     pid >= 0 && !(flags & PERF_FLAG_PID_CGROUP),
			                     attr->enable_on_exec,
			                     (uint32_t)attr->config,
			                     0,
			                     attr->read_format & PERF_FORMAT_GROUP };
	if (fd >= 0 && group >= 0 && group < MAX_FDS && events[group].is_open)
		note_member(&events[group], (uint32_t)attr->config);
	return fd;
}

EXPORTED long syscall(long sysno, ...)
{
	va_list list;

	va_start(list, sysno);
	const struct perf_event_attr *attr = va_arg(list, const struct perf_event_attr *);
	long rest[5];

	for (size_t i = 0; i < 5; i++)
		rest[i] = va_arg(list, long);
	va_end(list);
	if (!real_syscall)
		find_real_syscall();
	if (sysno == SYS_perf_event_open && attr->inherit && attr->sample_type & PERF_SAMPLE_READ &&
	    getenv("FAKEPMU_OLD_KERNEL")) {
		errno = EINVAL;
		return -1;
	}
	if (sysno == SYS_perf_event_open &&
	    (attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE ||
	     attr->type == PERF_TYPE_RAW || attr->type == ATOM_TYPE))
		return open_hardware(attr, (int)rest[0], (int)rest[1], (int)rest[2],
		                     (unsigned long)rest[3]);
	return real_syscall(sysno, attr, rest[0], rest[1], rest[2], rest[3], rest[4]);
}

static bool needs_fixed_counter(const struct event *event)
{
	return event->config == PERF_COUNT_HW_REF_CPU_CYCLES;
}

/* Counts the distinct events of tasks, or of CPUs, that need the same counters as `event`. */
static uint64_t count_rivals(const struct event *event, bool on_task)
{
	uint64_t configs = 0;

	for (const struct event *other = events; other < events + MAX_FDS; other++)
		if (other->is_open && other->on_task == on_task &&
		    needs_fixed_counter(other) == needs_fixed_counter(event))
			configs |= UINT64_C(1) << other->config % 61;
	return (uint64_t)__builtin_popcountll(configs);
}

/* `words` are the value, the time enabled and the time running. */
static void share_counters(const struct event *event, uint64_t words[3])
{
	const uint64_t all = needs_fixed_counter(event) ? 1 : GENERAL_COUNTERS;
	const uint64_t taken = event->on_task ? count_rivals(event, false) : 0;
	const uint64_t left = taken < all ? all - taken : 0;
	const uint64_t rivals = count_rivals(event, event->on_task);

	if (left >= rivals || !words[2])
		return;
	words[0] = words[0] * left / rivals;
	words[2] = words[2] * left / rivals;
	/* On a running task, it had a counter for the moment before the CPU's events started. */
	if (!left && !event->from_exec) {
		words[0] = 50;
		words[2] = 2000;
	}
}

EXPORTED ssize_t read(int fd, void *buf, size_t nbytes)
{
	const ssize_t result = syscall(SYS_read, fd, buf, nbytes);

	if (result >= (ssize_t)(3 * sizeof(uint64_t)) && fd < MAX_FDS && events[fd].is_open &&
	    !events[fd].reads_group)
		share_counters(&events[fd], buf);
	return result;
}

EXPORTED int close(int fd)
{
	if (fd >= 0 && fd < MAX_FDS)
		events[fd] = (struct event){ 0 };
	return (int)syscall(SYS_close, fd);
}
