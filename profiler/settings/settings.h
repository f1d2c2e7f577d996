/* All that an instance's files hold. Plain data. */
#pragma once

#include "base/cpuset.h"
#include "pmu/config.h"
#include "runtimes/mode.h"

/* What `auto` is stored as, in a number that takes it. */
#define OP_AUTO UINT64_MAX

enum {
	OP_MAX_PIDS = 4096,
	OP_CGROUP_PATH_MAX = 1024,
};

/* Each target reads `none` when it is all zeroes. */
struct op_pids {
	bool all;
	uint32_t count;
	struct op_pid {
		uint32_t pid;   /* 0 if it had gone when it was written */
		uint32_t shown; /* the same, but in a confined instance as the process sees it */
		uint32_t birth; /* start time in ticks, to detect pid reuse */
	} items[OP_MAX_PIDS];
	struct op_pid client; /* left out with its descendants, or zeroes */
};

struct op_cgroup {
	bool all;
	char path[OP_CGROUP_PATH_MAX]; /* from the top of the hierarchy, or of the confinement */
};

struct op_cpus {
	bool all;
	struct op_cpuset set;
};

enum op_buffer_format {
	OP_FORMAT_TEXT,
	OP_FORMAT_OPROFILE,
	OP_FORMAT_PERF,
	OP_FORMAT_TEXT_AND_PERF,
};

struct op_settings {
	struct op_config config;
	struct op_pids pids;
	enum op_children children;
	struct op_cgroup cgroup;
	struct op_cpus cpus;
	uint64_t duration_ns;
	uint64_t buffer_size;
	uint64_t cpu_buffer_size;
	uint64_t buffer_watershed;
	uint64_t profile_memory;
	enum op_buffer_format buffer_format;
	enum op_runtime_frames runtime_frames;
	bool buffer_overwrite;
	bool start_on_exec;
	bool rotate_when_full; /* before profile_memory runs out; no file sets it */
};

enum op_event_limit {
	OP_LIMIT_SOFTWARE,
	OP_LIMIT_HARDWARE,
};

struct op_owner {
	uint32_t uid;
	uint32_t gid;
};

/* Limits apply to an instance once `cgroup` is set. */
struct op_limits {
	char cgroup[OP_CGROUP_PATH_MAX];
	enum op_event_limit events;
	uint64_t max_rate; /* samples a second on each CPU */
	uint64_t max_memory;
	uint64_t max_symbol_memory;
	struct op_owner owner;
	bool kernel;
};

static inline bool op_is_confined(const struct op_limits *limits)
{
	return limits->cgroup[0];
}
