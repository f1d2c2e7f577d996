/* The JVM's performance counters, which tell cheaply that nothing has changed. */
#pragma once

#include "runtimes/hotspot/vm.h"

/* Finds those of unloaded classes and of compilations. Called once. */
void op_hotspot_find_counters(struct op_hotspot *vm);
/* Does nothing until the JVM has its heap, or after that. */
void op_hotspot_find_collections(struct op_hotspot *vm);
void op_hotspot_read_counter(struct op_hotspot *vm, struct op_vm_counter *counter);
