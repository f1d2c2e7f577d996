/* Settings, checked together and worked out into all that a run needs. */
#pragma once

#include "profile/run_stats.h"
#include "profiler/machine.h"
#include "profiler/settings/settings.h"
#include "sources/live/live.h"
#include "tasks/tasks.h"

/* Start from zeroes with the first three fields set, and live.cgroup -1. It points into itself. */
struct op_plan {
	const struct op_machine *machine;
	struct op_settings settings;
	struct op_limits limits;
	struct op_symbolizer *symbolizer;
	struct op_cpu_share *cpu_share; /* of the run's thread; NULL unless it is confined */

	struct op_evsel evsels[OP_COUNTERS];
	struct op_evsel switches;
	struct op_evsel wakeups;
	uint32_t pids[OP_MAX_PIDS];
	uint32_t pid_count;                  /* the targets that are still there */
	char cgroup[2 * OP_CGROUP_PATH_MAX]; /* from the top of the hierarchy; or "" */
	struct op_live_plan live;
	struct op_tasks_options tasks;

	uint32_t counters;        /* as bits: those enabled */
	uint32_t kernel_hidden;   /* those whose kernel frames become one */
	uint32_t off_cpu_counter; /* has off-cpu or wall; OP_COUNTERS if none does */
	bool wall;
	struct op_count counts[OP_COUNTERS]; /* as asked for, where an evsel has to sample more */
	uint64_t watershed;
	size_t profile_bytes;
	size_t buffer_bytes;
	size_t merge_queue_bytes; /* of all queues together */
};

/* Returns false for a run that only counts. */
static inline bool op_plan_has_samples(const struct op_plan *plan)
{
	for (size_t i = 0; i < plan->live.evsel_count; i++)
		if (op_evsel_samples(&plan->evsels[i]))
			return true;
	return false;
}

/* Resolves one counter's event, enabled or not, within the instance's limits. May wait. */
int op_plan_evsel(const struct op_machine *machine, const struct op_config *config,
                  const struct op_limits *limits, uint32_t counter, struct op_evsel *evsel,
                  struct op_error *err);

/* May wait. Whatever it returns, op_plan_close must follow. */
int op_plan_make(struct op_plan *plan, struct op_error *err);
void op_plan_close(struct op_plan *plan);
