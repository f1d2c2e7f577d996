/*
 * Time that a hypervisor took from a virtual machine's CPUs. A clock event runs on through it, so
 * its count is split by the share that /proc/stat gives for the sampled CPUs.
 */
#pragma once

#include "base/cpuset.h"

/* Nanoseconds, summed over CPUs. */
struct op_cpu_times {
	uint64_t busy; /* neither idle nor stolen */
	uint64_t stolen;
};

/* A zeroed one has read nothing yet. */
struct op_steal {
	struct op_cpu_times total; /* since the first reading */
	struct op_cpu_times last;  /* as /proc/stat had them */
	/*
	 * Earlier values of `total`. The share is taken since the first, and the second replaces
	 * it.
	 */
	struct op_cpu_times marks[2];
	bool started;
};

/* Reads /proc/stat for these CPUs, or for all if NULL. If that fails, nothing changes. */
void op_steal_update(struct op_steal *steal, const struct op_cpuset *cpus);

/*
 * Returns the stolen share, from 0 to 1, of the time that the CPUs were not idle: since the update
 * before the last, or for longer if that was too short to tell. It is in whole percents, from which
 * a confined instance cannot work out how busy its neighbours were.
 */
double op_steal_share(const struct op_steal *steal);
