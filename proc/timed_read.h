/*
 * A process's stat and auxv files wait for its exec to end. Many kernels close its files meanwhile,
 * which takes for ever if their server is dead.
 */
#pragma once

#include "base/text.h"

/*
 * Appends /proc/PID/NAME, of at most 4 KiB. Returns 0 or -errno: -ETIMEDOUT after three seconds,
 * and then at once until that process has answered.
 */
int op_proc_timed_read(uint32_t pid, const char *name, struct op_text *into);
