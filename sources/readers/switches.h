/*
 * The latest context switches of some processes, on every CPU. They tell a reader which thread it
 * has preempted, and whether that has run since. Any thread may look at them.
 */
#pragma once

#include "base/cpuset.h"
#include "base/ref.h"

struct op_switches;

/* The events of one process's threads. Its later threads and children inherit them. */
struct op_switch_events;

struct op_preemption {
	uint64_t time;
	uint32_t pid;
	uint32_t tid;
};

/* These two return 0 or -errno. The rings last as long as the calling thread. */
int op_switches_new(struct op_switches **switches, const struct op_cpuset *cpus);
int op_switch_events_new(struct op_switch_events **events, const struct op_switches *switches,
                         uint32_t pid);
void op_switches_free(struct op_switches *switches);

/* Returns a reference for a child forked at `time`, or NULL if it did not inherit the events. */
struct op_switch_events *op_switch_events_inherit(struct op_switch_events *events, uint64_t time);
/* Takes NULL. */
void op_switch_events_put(struct op_switch_events *events);

/* Returns false unless the last switch on the CPU preempted a thread. */
bool op_switches_last_preemption(const struct op_switches *switches, uint32_t cpu,
                                 struct op_preemption *preemption);
/* Returns false if the thread has, or may have, been on any CPU since, and up to `until`. */
bool op_switches_still_preempted(const struct op_switches *switches,
                                 const struct op_preemption *preemption, uint64_t until);
