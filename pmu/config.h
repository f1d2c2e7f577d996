/* The settings that say what to count, as the files hold them. */
#pragma once

#include "base/sample.h"

enum {
	OP_EVENT_NAME_MAX = 1024,
	OP_FILTER_MAX = 1024,
	OP_PRECISE_MAX = 4, /* `max`: the highest level that the event takes here */
};

enum op_count_kind {
	OP_COUNT_AUTO,
	OP_COUNT_ONLY,   /* count without sampling */
	OP_COUNT_PERIOD, /* a sample every `value` events */
	OP_COUNT_RATE,   /* `value` samples a second */
};

struct op_count {
	enum op_count_kind kind;
	uint64_t value;
};

struct op_counter_config {
	char event[OP_EVENT_NAME_MAX];
	struct op_count count;
	uint64_t unit_mask;
	uint64_t extra;
	uint64_t config1;
	uint64_t precise;
	uint64_t branches; /* branch_sample_type; 0 for no branch stack */
	uint32_t leader;   /* an op_leader_setting, or 0 for none */
	bool enabled;
	bool kernel;
	bool user;
	char filter[OP_FILTER_MAX];
};

static inline uint32_t op_leader_setting(uint32_t counter)
{
	return counter + 1;
}

static inline uint32_t op_leader_number(uint32_t setting)
{
	return setting - 1;
}

struct op_ibs_config {
	uint64_t max_count;
	bool enable;
	bool rand_enable;    /* fetch only */
	bool dispatched_ops; /* op only */
	bool branch_target;  /* op only */
};

enum op_backtrace_mode {
	OP_BACKTRACE_AUTO,
	OP_BACKTRACE_FP,
	OP_BACKTRACE_DWARF,
};

struct op_system_config {
	uint64_t mmcr0;
	uint64_t mmcr1;
	uint64_t mmcra;
	struct op_ibs_config ibs_fetch;
	struct op_ibs_config ibs_op;
	uint64_t backtrace_depth;
	uint64_t backtrace_bytes; /* of user stack to copy; UINT64_MAX is `auto` */
	enum op_backtrace_mode backtrace_mode;
	bool backtrace_spinlocks;
	bool inline_frames;
	bool enable_kernel;
	bool enable_user;
};

/* Which descendants of the processes in `pids` count. */
enum op_children {
	OP_CHILDREN_ALL,
	OP_CHILDREN_NEW, /* those started during the run */
	OP_CHILDREN_NONE,
};

struct op_config {
	struct op_counter_config counters[OP_NUMBERED_COUNTERS];
	struct op_system_config system;
};

static inline bool op_counter_is_enabled(const struct op_config *config, uint32_t counter)
{
	if (counter < OP_NUMBERED_COUNTERS)
		return config->counters[counter].enabled;
	return counter == OP_COUNTER_IBS_FETCH ? config->system.ibs_fetch.enable
	                                       : config->system.ibs_op.enable;
}
