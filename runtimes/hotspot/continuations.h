/* Where a JVM keeps the frames of a virtual thread that has waited. */
#pragma once

#include "runtimes/hotspot/vm.h"

/* Fills in the JVM's `continuations`, from the code of its return barrier. It is tried once. */
void op_hotspot_find_continuations(struct op_hotspot *vm, uint64_t barrier);
