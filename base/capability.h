/* The capabilities of this process, so that an error can name the missing one. */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>

/* Whether a CAP_ number is in the calling thread's effective set. */
bool op_has_capability(unsigned capability);
