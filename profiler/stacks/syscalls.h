/* The names of this architecture's system calls. */
#pragma once

#include <stdint.h>

/* Returns NULL for a number that the build's headers did not have. */
const char *op_syscall_name(int32_t number);
