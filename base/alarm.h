/* Bounds the waits of a thread: once the time is up, its interruptible system calls give EINTR. */
#pragma once

#include <signal.h>
#include <time.h>

#include "base/error.h"

struct op_alarm {
	timer_t timer;
	sigset_t blocked_before;
};

/* Returns 0 or -errno. After 0, the same thread must clear it. */
int op_alarm_set(struct op_alarm *alarm, uint64_t after_ns);
void op_alarm_clear(struct op_alarm *alarm);
