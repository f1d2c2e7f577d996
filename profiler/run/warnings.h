/* The sentences that tell a user what a run may have missed, and what to do about it. */
#pragma once

#include "profile/run_stats.h"

/* Adds a warning, unless the list is full. */
void op_warn(struct op_run_stats *stats, const char *format, ...) PRINTF_LIKE(2, 3);
