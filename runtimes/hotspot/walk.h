/* Walks the Java frames of a stack that was copied a moment ago. */
#pragma once

#include "runtimes/hotspot/vm.h"

/* Adds the question's segments to the JVM's answers. */
void op_hotspot_walk(struct op_hotspot *vm, const struct op_jit_question *question);
