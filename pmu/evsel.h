/* An evsel: one counter's settings, resolved into the arguments of perf_event_open. */
#pragma once

#include <linux/perf_event.h>
#include <strings.h>

#include "base/cpuset.h"
#include "base/trace_fields.h"
#include "pmu/config.h"

enum op_event_class {
	OP_EVENT_CLOCK, /* cpu-clock and task-clock, which count nanoseconds */
	OP_EVENT_SOFTWARE,
	OP_EVENT_OFF_CPU,  /* programmed as context-switches with period 1 */
	OP_EVENT_HARDWARE, /* the core's own counters */
	OP_EVENT_IBS,
	OP_EVENT_OTHER_PMU, /* uncore, msr, power and the like */
	OP_EVENT_BREAKPOINT,
	OP_EVENT_TRACEPOINT,
	OP_EVENT_UPROBE,
};

enum {
	OP_EVSEL_ATTRS = 4,
	OP_DEVICE_NAME_MAX = 48,
	OP_KERNEL_FILTER_MAX = 4096, /* it takes a page */
};

/* One event to open. A hybrid CPU needs one for each type of core. */
struct op_evsel_attr {
	/*
	 * The event, its period or rate, modes, precision, and the sample fields that are its own
	 * (ADDR, WEIGHT, DATA_SRC, RAW). The source adds the rest.
	 */
	struct perf_event_attr attr;
	struct perf_event_attr leader;   /* if has_leader: must lead its group, and never samples */
	struct op_cpuset cpus;           /* if has_cpus: the only CPUs to open it on */
	char device[OP_DEVICE_NAME_MAX]; /* the PMU's name in sysfs; may be empty */
	bool has_leader;
	bool has_cpus;
};

/* Plain data: copy it freely. */
struct op_evsel {
	char name[OP_EVENT_NAME_MAX]; /* for display */
	/* A uprobe's file, for attr.uprobe_path; or a tracepoint's folder below events/. */
	char path[OP_EVENT_NAME_MAX];
	/* On a hybrid CPU, the PMUs of the types of core that it does not count on; else empty. */
	char missing_cores[OP_EVSEL_ATTRS * OP_DEVICE_NAME_MAX];
	enum op_event_class class;
	struct op_count count; /* never AUTO */
	bool kernel; /* the modes counted, once all settings and modifiers have been applied */
	bool user;
	bool is_wall; /* a clock that samples the running part of wall; the run adds the waits */
	bool whole_cpus_only; /* the kernel cannot tie it to a task or a cgroup */
	bool sole_counter;    /* only one of the CPU's counters can take it */
	bool takes_no_twin;   /* a second event that only counts it would compete, or be wrong */
	bool branch_target;   /* IBS op: samples keep that register too */
	uint32_t counter;
	uint32_t leader; /* of a group's member: an op_leader_setting; else 0 */
	/* Of a group's leader, as bits by counter. op_evsels_link_groups sets both. */
	uint32_t members;
	uint32_t reads; /* those that only count, and itself: read at each of its samples */
	char filter[OP_KERNEL_FILTER_MAX];
	struct op_trace_format format; /* no fields unless it samples a tracepoint */
	uint64_t exit_tracepoint;      /* of a system call's entry: the id of its return's */
	uint32_t attr_count;
	struct op_evsel_attr attrs[OP_EVSEL_ATTRS];
};

/* Whether an event's name is wall, with or without modifiers. */
static inline bool op_event_is_wall(const char *name)
{
	return strncasecmp(name, "wall", 4) == 0 && (!name[4] || name[4] == ':');
}

static inline bool op_evsel_samples(const struct op_evsel *evsel)
{
	return evsel->count.kind != OP_COUNT_ONLY;
}

/* Samples a second on a busy CPU; 0 if that depends on how often the event comes. */
static inline uint64_t op_evsel_known_rate(const struct op_evsel *evsel)
{
	if (evsel->count.kind == OP_COUNT_PERIOD && evsel->class == OP_EVENT_CLOCK)
		return (NS_PER_SEC + evsel->count.value - 1) / evsel->count.value;
	return evsel->count.kind == OP_COUNT_RATE ? evsel->count.value : 0;
}
