/* What is known of a run, or of one interval of it, beside its samples. Plain data. */
#pragma once

#include "base/error.h"
#include "base/sample.h"
#include "base/trace_fields.h"

enum {
	OP_STATS_NAME_MAX = 256,
	OP_STATS_COMMAND_MAX = 512,
	OP_WARNINGS_MAX = 8,
};

enum op_unit {
	OP_UNIT_EVENTS,
	OP_UNIT_CPU_NS,
	OP_UNIT_OFF_CPU_NS,
	OP_UNIT_WALL_NS,
};

/* Whether a sample's weight is a span of its thread's time, on a CPU or not. */
static inline bool op_unit_has_waits(enum op_unit unit)
{
	return unit == OP_UNIT_OFF_CPU_NS || unit == OP_UNIT_WALL_NS;
}

struct op_counter_stats {
	char event[OP_STATS_NAME_MAX];
	uint64_t config; /* these four as in perf_event_attr */
	uint64_t sample_type;
	uint32_t type;
	uint32_t precise;
	uint64_t branch_type; /* its branch_sample_type; 0 without branch stacks */
	uint32_t members;     /* of the group that it leads, as bits by counter */
	uint32_t reads;       /* the same for those that are read at its samples, with itself */
	struct op_trace_format format;
	enum op_unit unit;
	uint64_t period; /* at most one of these two is set; neither if it only counts */
	uint64_t rate;
	uint64_t value; /* scaled, if multiplexed */
	/* A live clock's value less idle time: the targets' part, and the hypervisor's. */
	uint64_t cpu_ns;
	uint64_t stolen_ns;
	uint64_t enabled_ns;
	uint64_t running_ns;
	uint64_t unsampled_ns; /* of enabled_ns: a separate sampling event had no counter */
	uint64_t throttled;    /* times */
	uint64_t throttled_ns;
	uint64_t samples;    /* that reached the profile */
	uint64_t weight;     /* the sum of their periods */
	uint64_t cut;        /* of those samples */
	uint64_t weight_due; /* what `weight` would be with nothing left out; 0 if unknown */
	bool enabled;
	bool estimated; /* no counter was left to count it, so `value` comes from the samples */
	bool kernel;
	bool user;
	bool kernel_forbidden; /* kernel mode is left out because it is not permitted */
	bool ibs_fetch;        /* in a recording, these two units lie among the counters */
	bool ibs_op;
	/* On a hybrid CPU, the PMUs of the types of core that it does not count on; else empty. */
	char missing_cores[OP_STATS_NAME_MAX];
};

/* An event that never got a counter has no value, which is not a value of 0. */
static inline bool op_counter_never_ran(const struct op_counter_stats *counter)
{
	return counter->enabled_ns && !counter->running_ns;
}

/* Whether its share of the time on a counter would read as less than 100.00%. */
static inline bool op_counter_is_multiplexed(const struct op_counter_stats *counter)
{
	return counter->running_ns &&
	       (double)counter->running_ns < 0.99995 * (double)counter->enabled_ns;
}

enum op_run_state {
	OP_RUN_NONE, /* there has been none */
	OP_RUN_RUNNING,
	OP_RUN_ENDED,
};

struct op_run_stats {
	enum op_run_state state;
	uint32_t number;                /* among its instance's runs, from 1; 0 if unknown */
	char target[OP_STATS_NAME_MAX]; /* "the whole machine", "pid 12"; not escaped */
	uint64_t start_ns;              /* on the samples' clock */
	uint64_t start_epoch_ns;        /* the same moment since 1970; 0 for a recording */
	uint64_t duration_ns;
	uint64_t offset_ns; /* of an interval: how far into the run it begins */
	/* Not escaped, and empty if unknown. A confined instance is not told the host. */
	char host[OP_STATS_NAME_MAX];
	char command[OP_STATS_COMMAND_MAX]; /* of the one process in `pids` */
	uint32_t cpus;                      /* sampled */
	uint32_t depth;
	/* These four add up to `received` once the run has ended. */
	uint64_t delivered;
	uint64_t buffered;
	uint64_t lost_ring;   /* in per-CPU rings: missing from profiles too */
	uint64_t lost_buffer; /* in the event buffer: profiles have them */
	uint64_t received;
	uint64_t lost_in_bpf;   /* the part of lost_ring that fell inside other BPF code */
	uint64_t lost_sideband; /* records of forks, execs and mappings */
	bool lost_is_bound;     /* lost_ring includes samples of tasks that were not targets */
	bool keeps_buffer;      /* buffer_size is not 0 */
	bool awaits_rotate;     /* of previous/: there is a run, but no rotate yet */
	bool replay;
	/*
	 * A confined instance: no output may hold a run-time address. Buffered samples then have
	 * `pc` as a file offset or 0, no mapping set and no payload, but frames in the kernel and
	 * in anonymous memory keep their addresses, for symbolization.
	 */
	bool hide_addresses;
	struct op_counter_stats counters[OP_COUNTERS];
	/* Whole sentences, each with its hint; not escaped. */
	char warnings[OP_WARNINGS_MAX][OP_ERROR_MAX];
	uint32_t warning_count;
};
