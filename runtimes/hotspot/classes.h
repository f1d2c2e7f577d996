/* Finds the JVM's own classes, their members and its flags, by name. Each returns 0 for none. */
#pragma once

#include "runtimes/hotspot/vm.h"

/* Only of the classes that the JVM itself knows, such as java/lang/Object. */
uint64_t op_hotspot_find_class(const struct op_hotspot *vm, const char *name);
uint64_t op_hotspot_find_method(const struct op_hotspot *vm, uint64_t klass, const char *name);
/* Returns its offset in an instance. From JDK 21. */
uint32_t op_hotspot_find_field(const struct op_hotspot *vm, uint64_t klass, const char *name);
/* Returns the address of its value. */
uint64_t op_hotspot_find_flag(const struct op_hotspot *vm, const char *name);
