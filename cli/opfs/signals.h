/* Signals as something to poll. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/*
 * Blocks the termination signals, and with `for_child` also the others that are forwarded to a
 * command. Returns a descriptor that is readable when one has come, or -errno.
 */
int opfs_signals_catch(bool for_child, struct op_error *err);

/* Reads pending signals, and forwards them to `child` if not 0. True for a termination signal. */
bool opfs_signals_take(int signals, pid_t child);

/* A time-out for poll, from a deadline on op_now()'s clock. */
static inline int opfs_ms_until(uint64_t deadline)
{
	const uint64_t now = op_now();

	return deadline > now ? (int)MIN((deadline - now) / NS_PER_MS + 1, INT32_MAX) : 0;
}
