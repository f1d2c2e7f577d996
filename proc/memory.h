/* Tries another process's memory, and keeps nothing of it. */
#pragma once

#include "base/error.h"

/* Reads one byte, which brings its page in, and may wait for that. Returns 0 or -errno. */
int op_proc_touch(uint32_t pid, uint64_t address);

/* Fails with EPERM and the likely cause if the process cannot be read. Never waits for a page. */
int op_proc_check_memory(uint32_t pid, struct op_error *err);
