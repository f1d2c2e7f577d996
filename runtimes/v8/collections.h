/*
 * Counts the full collections of each isolate's heap. Only one of those frees a function or its
 * code, after which another of the same shape may take its place, with its closure's too.
 */
#pragma once

#include "runtimes/v8/vm.h"

/* Reads the count of each heap that has been met, at the start of a batch. */
void op_v8_count_collections(struct op_v8 *vm);
/* Whether the heap of a SharedFunctionInfo that was just read has had one since `time`. */
bool op_v8_collected_since(struct op_v8 *vm, uint64_t shared, uint64_t time);
