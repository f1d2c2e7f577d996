/* The JVM of OpenJDK 11, 17, 21 and 25 to 27 on x86-64, as a reader sees it. */
#pragma once

#include "runtimes/jit/worker/runtime.h"

extern const struct op_jit_runtime op_hotspot_runtime;
