/*
 * Counts the full collections of each isolate's heap. Only one of those frees a function or its
 * code, after which another of the same shape may take its place, with its closure's too.
 */
#pragma once

#include "runtimes/v8/vm.h"

/* Reads the count of each heap that has been met, at the start of a batch. */
void op_v8_count_collections(struct op_v8 *vm);
/* Whether the heap of a SharedFunctionInfo that was just read has had one since a sample. */
bool op_v8_collected_since(struct op_v8 *vm, uint64_t shared,
                           const struct op_jit_question *question);

/* Returns the heap of code or bytecode that was just read, or 0 once op_v8_trust needs none. */
uint64_t op_v8_home_of(struct op_v8 *vm, uint64_t object);
/* As op_jit_trust_at, but nothing is replaced in the main heap before its first full collection. */
enum op_jit_trust op_v8_trust(struct op_v8 *vm, struct op_jit_seen seen, uint64_t home,
                              const struct op_jit_question *question);
