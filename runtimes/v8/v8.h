/* V8, as node builds it for x86-64. */
#pragma once

#include "runtimes/jit/worker/runtime.h"

extern const struct op_jit_runtime op_v8_runtime;
