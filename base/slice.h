/* For a thread that does a moment's work, and must not wait for its turn. */
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

/*
 * From Linux 6.12, a thread that asks for the shortest slice preempts others when it wakes, unless
 * it has had more than its share. CAP_SYS_NICE lets it raise that share.
 */
static inline void op_ask_to_run_first(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attr = { 0 };

	if (syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0) < 0)
		return;
	attr.runtime = 100 * NS_PER_US;
	syscall(SYS_sched_setattr, 0, &attr, 0);
	attr.nice = -20;
	syscall(SYS_sched_setattr, 0, &attr, 0);
}
